"""Cut a stretch out of a video, with nothing from outside that stretch and no position."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from avel.annotate.footage import SILENT_RATE, VideoSource
from bgmsep.errors import MediaError
from bgmsep.media import AudioStream, write_like
from bgmsep.media.codecs import choose_encoding
from bgmsep.media.containers import Target
from bgmsep.media.encode import encode
from bgmsep.media.spool import Spool
from bgmsep.media.video import encode_video, upright_frames
from bgmsep.support.files import atomic
from bgmsep.support.findings import Span

_PREVIEW_SIDE = 480


def copy(footage: VideoSource, output: Path, span: Span, samples: np.ndarray) -> None:
    """The video's own packets, from a `copyable_start`."""
    sound = footage.sound
    assert sound
    with atomic(output, like=footage.path) as draft, closing(Spool(len(samples), sound.dtype, draft.parent)) as spool:
        spool.append(samples, changed=False)
        spool.complete()
        part = None if span == (0, footage.duration_s) else span
        write_like([(sound, spool)], draft, Target.named(output), name=output, part=part, shared=True, others=False)


def recode(footage: VideoSource, output: Path, span: Span, samples: np.ndarray | None) -> None:
    """Upright H.264 with its audio, on one core. Without `samples` it is a small preview, made on every core."""
    if samples is None:
        side, threads, quality = float(_PREVIEW_SIDE), 0, {"preset": "ultrafast", "g": "10"}
    else:
        side, threads, quality = math.inf, 1, {"preset": "veryfast", "crf": "20"}
    try:
        with atomic(output, like=footage.path) as draft, ExitStack() as stack:
            file = stack.enter_context(Target.named(output).open(draft))
            frames = stack.enter_context(
                closing(upright_frames(footage.path, span, shorter_side=side, threads=threads))
            )
            _, video = encode_video(file, frames, "libx264", quality, threads=threads)
            sound = () if samples is None else _add_sound(file, footage.sound, samples, output, stack)
            for packet in video:
                file.mux(packet)
            file.mux(list(sound))
    except av.FFmpegError as error:
        raise MediaError(f"cannot convert {footage.path}: {error.strerror}; replace the file") from error


def _add_sound(
    file: OutputContainer, sound: AudioStream | None, samples: np.ndarray, output: Path, stack: ExitStack
) -> Iterator[av.Packet]:
    if sound:
        encoding = choose_encoding(sound, replace(Target.named(output), also_holds=""), output)
        return encode(file, [samples], sound, encoding, Fraction(0), stack)[1]
    stream = file.add_stream("aac", SILENT_RATE, layout="mono")
    silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    silence.sample_rate, silence.pts = SILENT_RATE, 0
    return iter([*stream.encode(silence), *stream.encode(None)])
