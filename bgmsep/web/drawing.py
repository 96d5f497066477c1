"""Waveforms and spectrograms for `drawing.js`. Their scale is absolute, so pieces drawn apart fit together."""

import base64
from typing import Any

import numpy as np

from bgmsep.dsp.stft import Stft

_ROWS = 112
_WINDOW_S = 0.04
_KNEE_HZ, _TOP_HZ = 700, 16_000  # rows are spaced evenly below the knee, and by octaves above: the mel scale
_STEP_DB, _LOUDEST_DB = 0.5, 20  # a byte's unit, and what 255 stands for


def draw(sounds: np.ndarray, sample_rate: int, columns: int) -> np.ndarray:
    """Mono (layers, samples) as uint8 (layers, columns, 1 + rows): each column's peak, then its spectrum from the top.

    >>> bgmsep.web.draw(np.zeros((2, 8000), np.float32), 8000, columns=50).shape
    (2, 50, 113)
    """
    starts = np.arange(columns) * sounds.shape[1] // columns
    is_fine = sounds.shape[1] / columns < 0.4 * _WINDOW_S * sample_rate
    stft = Stft.for_rate(sample_rate, window_s=_WINDOW_S, overlap=4 if is_fine else 2)
    edges_hz = np.geomspace(_KNEE_HZ, _KNEE_HZ + _TOP_HZ, _ROWS + 1) - _KNEE_HZ
    edges = np.rint(edges_hz / sample_rate * stft.window_samples).astype(int)
    spectrum = np.abs(stft.forward(sounds)).mT
    rows = np.maximum.reduceat(spectrum, edges.clip(max=stft.bins - 1), axis=2)[..., :-1] * (edges[:-1] < stft.bins)
    frames = np.rint(starts / stft.hop_samples).astype(int).clip(1)  # the first is half empty, and would show as a seam
    levels = np.maximum.reduceat(rows, frames, axis=1)
    peaks = np.maximum.reduceat(np.abs(sounds), starts, axis=1)
    decibels = 20 * np.log10(np.concatenate([peaks[..., None], levels[..., ::-1]], axis=2) + 1e-9)
    return np.rint(255 + (decibels - _LOUDEST_DB) / _STEP_DB).clip(0, 255).astype(np.uint8)


def drawing_as_json(drawing: np.ndarray) -> dict[str, Any]:
    """What `new Drawing` takes, from the result of `draw`."""
    return {"shape": drawing.shape, "step_db": _STEP_DB, "bytes": base64.b64encode(drawing.tobytes()).decode()}
