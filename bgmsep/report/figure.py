"""Spectrograms of the sound before and after cleaning, and of what was removed."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bgmsep.backend.arrays import power
from bgmsep.dsp.stft import Stft
from bgmsep.pipeline.job import Job
from bgmsep.report.comparison import RATE, side_by_side
from bgmsep.report.fonts import drawable

_STFT = Stft(1024)
_BLOCK_FRAMES = 512
_MOST_COLUMNS = 2048
_LOWEST_HZ, _HIGHEST_HZ, _ROWS = 50, 16000, 300
_RANGE_DB = 70
_TITLES = ("Before", "After", "Removed")


def draw(job: Job, cleaned: Path, format: str, *, titled: bool = True) -> bytes:
    """The plot as a "png" or "jpeg" file. All three panels share one colour scale."""
    levels_db, duration_s = _levels(job, cleaned)
    figure = Figure(figsize=(11, 7), dpi=100, layout="constrained")
    panels = figure.subplots(3, sharex=True)
    start_s = job.options.start_s
    extent = start_s, start_s + max(duration_s, 1e-3), np.log2(_LOWEST_HZ), np.log2(_HIGHEST_HZ)
    for panel, title, level_db in zip(panels, _TITLES, levels_db, strict=True):
        image = panel.imshow(level_db, "magma", aspect="auto", origin="lower", extent=extent, vmin=-_RANGE_DB, vmax=0)
        panel.set_title(title, loc="left")
        panel.set_yticks(np.log2([100, 300, 1000, 3000, 10000]), ["100", "300", "1k", "3k", "10k"])
        panel.set_ylabel("Hz")
    panels[-1].set_xlabel("Seconds")
    figure.colorbar(image, ax=panels, label="dB below the loudest cell", aspect=40, pad=0.01)
    if titled:
        name, families = drawable(job.source.name)
        figure.suptitle(name, family=families, parse_math=False)
    file = io.BytesIO()
    figure.savefig(file, format=format)
    return file.getvalue()


def _levels(job: Job, cleaned: Path) -> tuple[np.ndarray, float]:
    """Decibels (3, rows, columns), and the duration. Columns are merged as they pile up, so memory stays flat."""
    edges = np.geomspace(_LOWEST_HZ, _HIGHEST_HZ, _ROWS + 1) / RATE * _STFT.window_samples
    bins = np.arange(_STFT.bins)
    rows = (np.minimum(edges[1:, None], bins + 0.5) - np.maximum(edges[:-1, None], bins - 0.5)).clip(0)
    rows = (rows / rows.sum(1, keepdims=True)).astype(np.float32)
    columns, frames_each, frames, samples = np.zeros((3, _ROWS, _MOST_COLUMNS), np.float32), 1, 0, 0
    for pair in side_by_side(job, cleaned, _BLOCK_FRAMES * _STFT.hop_samples):
        spectra = _STFT.forward(np.concatenate([pair, pair[:1] - pair[1:]]))[..., :-1]
        if frames + spectra.shape[-1] > _MOST_COLUMNS * frames_each:
            columns = np.concatenate([columns[..., ::2] + columns[..., 1::2], 0 * columns[..., ::2]], axis=-1)
            frames_each *= 2
        column = (frames + np.arange(spectra.shape[-1])) // frames_each
        starts = np.flatnonzero(np.diff(column, prepend=-1))
        columns[..., column[starts]] += np.add.reduceat(rows @ power(spectra).sum(1), starts, axis=-1)
        frames, samples = frames + spectra.shape[-1], samples + pair.shape[-1]
    columns = columns[..., : max(frames // frames_each, 1)]
    return 10 * np.log10(columns / (columns.max() + 1e-30) + 1e-12), samples / RATE
