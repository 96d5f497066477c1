"""Pool the bins of the default STFT into 256 bands, and spread band values back over bins."""

import numpy as np

from bgmsep.backend.arrays import Array, namespace, pad
from bgmsep.backend.transfers import constant

# (bands, bins in each). Bins are 10.8 Hz apart at every sample rate, so these runs
# end near 1, 2, 4, 7, 11 and 22 kHz.
_RUNS = ((96, 1), (48, 2), (48, 4), (32, 8), (16, 24), (16, 64))

BAND_WIDTHS = np.concatenate([np.full(count, width) for count, width in _RUNS])
BAND_EDGES = np.concatenate([[0], np.cumsum(BAND_WIDTHS)])
BANDS = len(BAND_WIDTHS)


def pool(cells: Array) -> Array:
    """Sum (..., bins, frames) into (..., BANDS, frames).

    Bands beyond the last bin are zero, and bins beyond the last band are left out.
    """
    xp = namespace(cells)
    rows, runs, start = cells.mT, [], 0
    for count, width in _RUNS:
        if start >= rows.shape[-1]:
            break
        run = rows[..., start : min(start + count * width, rows.shape[-1])]
        if width > 1:
            run = run @ xp.astype(_blocks_of_ones(run, count, width), run.dtype, copy=False)[: run.shape[-1], :]
        runs.append(run)
        start += count * width
    pooled = xp.concat(runs, axis=-1)
    return pad(pooled, 0, BANDS - pooled.shape[-1]).mT


def spread(bands: Array, bins: int) -> Array:
    """Give each of `bins` bins its band's value: (..., BANDS, frames) to (..., bins, frames)."""
    return namespace(bands).take(bands.mT, _band_of_bin(bands, bins), axis=-1).mT


@constant
def widths() -> np.ndarray:
    """The bins in each band, as (BANDS, 1)."""
    return BAND_WIDTHS.astype(np.float32)[:, None]


@constant
def _blocks_of_ones(count: int, width: int) -> np.ndarray:
    """The pooling matrix (count * width, count). A product with it is much faster than a sum over a short axis."""
    return np.repeat(np.eye(count, dtype=np.float32), width, axis=0)


@constant
def _band_of_bin(bins: int) -> np.ndarray:
    return np.searchsorted(BAND_EDGES[1:-1], np.arange(bins), side="right")
