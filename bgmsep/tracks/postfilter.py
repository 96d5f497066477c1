"""Weigh a clip against its partners, where they are too few to outvote each other's events.

With X the clip and Y what its partners say that its music is, the music is a X + b Y, and (a, b, 1 − a − b) are the
precisions of X, Y and the prior as shares of their sum. The joint estimate takes those from a cell and its four
neighbours. A perceptron corrects them from wider surroundings. `python -m bench.fit_postfilter` fits it, to little
error and little of the partners' events.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import power
from bgmsep.dsp.smoothing import blur, moving_mean
from bgmsep.tracks.cells import CENTRES, pool, spread
from bgmsep.tracks.joint import Joint, Model

WEIGHTS = Path(__file__).with_name("postfilter.npz")
_REACHES = ((0, 2), (2, 0), (0, 8), (10, 0), (4, 4), (1, 60))  # bands and frames on each side
_FLOOR = np.float32(1e-9)


class Evidence(NamedTuple):
    theirs: np.ndarray  # Y (bins, frames)
    logits: np.ndarray  # (3, bands, frames): the log precisions that the joint estimate gives
    features: np.ndarray  # (features, bands, frames); they do not depend on the level


def weigh(joint: Joint, own: Model, partners: list[Model]) -> np.ndarray:
    """The music (bins, frames) in `own`."""
    theirs, logits, features = gather(joint, own, partners)
    *hidden, last = _layers()
    values = features.reshape(len(features), -1)
    for layer in hidden:
        values = layer[:, :-1] @ values
        values += layer[:, -1:]
        np.maximum(values, 0, out=values)
    logits += (last[:, :-1] @ values + last[:, -1:]).reshape(logits.shape)
    precisions = np.exp(logits - logits.max(0))
    a, b = precisions[:2] / precisions.sum(0)
    return spread(a) * own.spectrum + spread(b) * theirs


def gather(joint: Joint, own: Model, partners: list[Model]) -> Evidence:
    total, precision, prior = (cells[:, own.frames] for cells in (*joint.evidence(partners), joint.prior))
    variance = 1 / (precision + 1e-3 / prior)
    theirs = total * spread(own.mixing * variance)
    variances = np.log(np.stack([own.variance, own.mixing_power * variance, own.mixing_power * prior]) + _FLOOR)
    powers = np.stack([own.observed, pool(power(theirs)), pool(power(own.spectrum - theirs))]) + _FLOOR
    level = np.log(blur(powers[0] + powers[1], 0.15, 0.15))
    features = [*(variances - level), *(np.log(powers) - level)]
    for reach in _REACHES:
        features += list(_around(variances, *reach) - level)
    for x, y, difference in (blur(powers, 0.15, 0.15), *(_around(powers, *reach) for reach in _REACHES)):
        # The first estimates (v_x − v_y) / (v_x + v_y) without bias.
        features += [2 * ((x - y) / difference).clip(-2, 2), np.log(difference / (x + y))]
    sureness = np.full_like(joint.prior, 1e-9)
    for model in partners:
        sureness[:, model.frames] += model.votes * model.mixing_power / model.blind_variance
    blind = np.stack([own.blind_variance, own.mixing_power / sureness[:, own.frames]]) + _FLOOR
    for cells in (blind, *(_around(blind, *reach) for reach in _REACHES[2:])):
        features += list(np.log(cells) - level)
    pitch = np.broadcast_to(np.log(CENTRES[: len(level), None] + 4, dtype=np.float32) - 4, level.shape)
    features += [4 * own.kept - 2, pitch]
    return Evidence(theirs, -variances, np.stack(features).clip(-10, 10))


def _around(cells: np.ndarray, bands: int, frames: int) -> np.ndarray:
    cells = moving_mean(cells.mT, bands).mT if bands else cells
    return moving_mean(cells, frames) if frames else cells


@cache
def _layers() -> list[np.ndarray]:
    """Each (outputs, inputs + 1), with the bias last."""
    with np.load(WEIGHTS) as layers:
        return list(layers.values())
