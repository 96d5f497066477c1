"""Whether and where a recording has music."""

import os
from dataclasses import dataclass
from pathlib import Path

from bgmsep.backend.arrays import Array
from bgmsep.dsp.channels import as_channels
from bgmsep.errors import InputError
from bgmsep.methods import Clips, Estimate, Guide
from bgmsep.methods.prediction import predict
from bgmsep.methods.reporting import no_music, report
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator
from bgmsep.support.files import PathLike, Snapshot
from bgmsep.support.findings import Span


@dataclass(frozen=True)
class Detection:
    duration_s: float
    music_spans: tuple[Span, ...]

    @property
    def has_music(self) -> bool:
        return bool(self.music_spans)

    @property
    def music_s(self) -> float:
        return sum(end - start for start, end in self.music_spans)


def detect(
    audio: Array | PathLike, sample_rate: int | None = None, *, track: int | None = None, device: str = "auto"
) -> Detection:
    """Find the music in a file, or in an array at `sample_rate`. This is the decision that cleaning makes."""
    return detect_with(listener(device), audio, sample_rate, track=track)


def listener(device: str, threads: int | None = None) -> Separator:
    return Separator(_only_listen, device=device, threads=threads)


def detect_with(
    separator: Separator, audio: Array | PathLike, sample_rate: int | None = None, *, track: int | None = None
) -> Detection:
    snapshot = None
    if isinstance(audio, str | os.PathLike):
        from bgmsep.media import AudioStream

        snapshot, sound = Snapshot.of(Path(audio)), AudioStream.open(audio, track=track, salvage=True)
        blocks, sample_rate = sound.blocks(), sound.sample_rate
    elif sample_rate is None:
        raise InputError("an array needs its sample rate; call detect(audio, sample_rate)")
    else:
        blocks = iter([as_channels(separator.device.admit(audio))])
    recording = Recording(sample_rate)
    samples = sum(block.shape[-1] for block, _ in separator.stream(blocks, recording))
    if snapshot:
        snapshot.check()
    return Detection(samples / sample_rate, recording.findings().music_spans)


def _only_listen(clips: Clips, guide: Guide) -> Estimate:
    return no_music(clips)._replace(findings=report("the prior", clips, predict(clips, guide).music_active))
