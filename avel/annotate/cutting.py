"""Cut a stretch out of a video, exactly: by copying its picture where that is possible, else by coding it anew."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from avel.annotate.footage import SILENT_RATE, TICK, Footage
from bgmsep.errors import MediaError
from bgmsep.files import atomic
from bgmsep.findings import Span
from bgmsep.media import Sound, write_like
from bgmsep.media.codecs import Target, choose_encoding
from bgmsep.media.encoding import encode
from bgmsep.media.spool import Spool

_PREVIEW_SIDE = 480


def copy(footage: Footage, output: Path, span: Span, samples: np.ndarray) -> None:
    """The picture's own packets, from a `copyable_start`. The MP4 file hides those that lead up to it."""
    assert footage.sound
    with atomic(output) as draft, closing(Spool(len(samples), footage.sound.dtype, draft.parent)) as spool:
        spool.append(samples, changed=False)
        spool.complete()
        write_like(footage.sound, spool, draft, name=output, part=None if span == (0, footage.duration_s) else span)


def recode(footage: Footage, output: Path, span: Span, samples: np.ndarray | None) -> None:
    """Upright H.264 with AAC sound, on one core. Without `samples` it is a small preview, made on every core."""
    if samples is None:
        side, threads, quality = _PREVIEW_SIDE, 0, {"preset": "ultrafast", "g": "10"}
    else:
        side, threads, quality = None, 1, {"preset": "veryfast", "crf": "20"}
    try:
        with atomic(output) as draft, ExitStack() as stack:
            file = stack.enter_context(av.open(f"file:{draft}", "w", "mp4", {"movflags": "+faststart"}))
            frames = stack.enter_context(closing(footage.frames(span, shorter_side=side, threads=threads)))
            first = next(frames)
            picture = file.add_stream("libx264", 30, quality, width=first.width, height=first.height)
            picture.codec_context.time_base, picture.codec_context.thread_count = TICK, threads
            for colour in ("colorspace", "color_primaries", "color_trc", "color_range"):
                setattr(picture.codec_context, colour, getattr(first, colour))
            sound = () if samples is None else _add_sound(file, footage.sound, samples, output, stack)
            for frame in itertools.chain([first], frames, [None]):
                file.mux(picture.encode(frame))
            file.mux(list(sound))
    except av.FFmpegError as error:
        raise MediaError(f"cannot convert {footage.path}: {error.strerror}; replace the file") from error


def _add_sound(
    file: OutputContainer, sound: Sound | None, samples: np.ndarray, output: Path, stack: ExitStack
) -> Iterator[av.Packet]:
    if sound:
        return encode(file, [samples], sound, choose_encoding(sound, Target.named(output)), Fraction(0), stack)[1]
    stream = file.add_stream("aac", SILENT_RATE, layout="mono")
    silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    silence.sample_rate, silence.pts = SILENT_RATE, 0
    return iter([*stream.encode(silence), *stream.encode(None)])
