"""Whether and where a recording has music."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    audio: Array | PathLike, sample_rate: int | None = None, *, track: int | None = None, **options: Any
) -> Detection:
    """Find whether and where music plays. This is the decision that cleaning makes.

    Args:
        audio: A file, or an array as for `separate`.
        sample_rate: Of an array, in Hz.
        track: A file's audio track, from 1. The default is the one a player would choose.
        **options: `prior` and `device`, as in `Options`.

    Example:
        >>> bgmsep.detect("song.mp3").has_music
        True
    """
    return detect_with(audio, Separator(only_detect, **options), sample_rate, track=track)


def detect_with(
    audio: Array | PathLike, separator: Separator, sample_rate: int | None = None, *, track: int | None = None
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
    return Detection(samples / sample_rate, recording.merged_findings().music_spans)


def only_detect(clips: Clips, guide: Guide) -> Estimate:
    """A method that reports the music activity and removes nothing."""
    return no_music(clips)._replace(findings=report("neural", clips, predict(clips, guide).music_active))
