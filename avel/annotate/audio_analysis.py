"""What the page plays and draws of a video's audio, and what bgmsep suggests about it."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from avel.annotate.store import Suggestion
from bgmsep import Options, Recording, Separator, downmix, web
from bgmsep.media import VideoSource
from bgmsep.support import Span

RATE = 32_000
_FINEST_COLUMN_S, _MOST_COLUMNS = 0.008, 16_000
_BLOCK_S = 30
_STEP_S = 0.02
_LONGEST_PAUSE_S = 1.5  # within one event
_LEAST_CONTRAST_DB = 10


def analyse(
    video: VideoSource, wav: Path, on_progress: Callable[[float], None] = lambda share: None
) -> Suggestion | None:
    """Write the original and the cleaned sound as the two channels of one file, which keeps them in step."""
    with soundfile.SoundFile(wav, "w", RATE, 2, "PCM_16", format="WAV") as file:
        separator = Separator(device="cpu")
        recording = Recording(video.sample_rate, Options(has_music=None if video.audio else False))
        resampler = soxr.ResampleStream(recording.sample_rate, RATE, 2)
        blocks = video.blocks(video.duration_s)
        for foreground, music in separator.stream(blocks, recording):
            file.write(resampler.resample_chunk(np.stack([downmix(foreground + music), downmix(foreground)], 1)))
            on_progress(file.frames / RATE / video.duration_s)
        file.write(resampler.resample_chunk(np.zeros((0, 2), np.float32), last=True))
    step = round(_STEP_S * RATE)
    blocks = soundfile.blocks(wav, step * 500, dtype="float32", fill_value=0)
    power = np.concatenate([np.square(block).reshape(-1, step, 2).mean(1) for block in blocks])
    original, cleaned = power[: math.ceil(video.duration_s / _STEP_S)].T
    if not original.any():
        return None
    # Where cleaning leaves next to nothing, the event may be the music itself.
    onset_s, offset_s = loudest_stretch(cleaned if cleaned.sum() > 0.01 * original.sum() else original)
    has_music = any(start < offset_s and onset_s < end for start, end in separator.findings(recording).music_spans)
    return Suggestion(round(onset_s, 2), min(round(offset_s, 2), video.duration_s), has_music)


def loudest_stretch(power: np.ndarray) -> Span:
    """The run of sound with the most energy, given the power of each 20 ms. A steady sound is one run."""
    level_db = 10 * np.log10(power + 1e-12)
    floor_db, peak_db = np.percentile(level_db, 10), np.sort(level_db)[-5:].mean()
    if peak_db - floor_db < _LEAST_CONTRAST_DB:
        return 0.0, len(power) * _STEP_S
    loud = np.flatnonzero(level_db > max(peak_db - 20, (floor_db + peak_db) / 2))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_PAUSE_S / _STEP_S) + 1)
    best = max(runs, key=lambda run: power[run].sum())
    return float(best[0] * _STEP_S), float((best[-1] + 1) * _STEP_S)


def draw(wav: Path) -> np.ndarray:
    """Both channels, as `bgmsep.web.draw` gives them, a block at a time."""
    column = max(round(_FINEST_COLUMN_S * RATE), math.ceil(soundfile.info(wav).frames / _MOST_COLUMNS))
    blocks = soundfile.blocks(wav, column * math.ceil(_BLOCK_S * RATE / column), dtype="float32")
    return np.concatenate([web.draw(block.T, RATE, math.ceil(len(block) / column)) for block in blocks], axis=1)
