"""Choose the bank's event templates that suit each clip."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, arange_like, as_float, namespace, transpose
from bgmsep.dsp.bands import BAND_EDGES, BANDS
from bgmsep.errors import BankError
from bgmsep.methods.interface import Clips, Deferred, Guide
from bgmsep.methods.prediction import MaskEstimate
from bgmsep.support.findings import Findings

_TEMPLATES = 16  # for each clip
_NEARLY_AS_GOOD = 0.004  # a second class within this of the best is used too


class Choice(NamedTuple):
    templates: Array  # (clips, BANDS, n)
    likeness: Array  # (clips,): 1 where the templates match the event's every frame
    findings: Deferred


def choose_templates(clips: Clips, guide: Guide, prediction: MaskEstimate) -> Choice:
    """The given class, or else those nearest to the clip's event cells by the Bhattacharyya coefficient."""
    xp, bank = namespace(clips.audio), guide.template_bank
    if not bank.labels:
        raise BankError("the bank has no event templates; add some with `bgmsep bank add --events`, or leave it out")
    table = bank.template_table.beside(clips.audio)  # (classes, templates, BANDS)
    classes, each = table.shape[:2]
    # A clip at a low rate has no top bands, and must not be marked down for that.
    table = table * as_float(arange_like(BANDS, table) < int(np.searchsorted(BAND_EDGES, clips.stft.bins)))
    table = xp.reshape(table / (xp.sum(table, axis=-1, keepdims=True) + TINY), (-1, BANDS))

    share = 1.0 if prediction.mask is None else prediction.mask
    event = xp.sqrt(clips.band_power * share * (1 - prediction.outside))
    loudness = xp.sum(event, axis=-2, keepdims=True)
    frames = xp.sqrt(event * loudness) / (xp.sum(loudness, axis=-1, keepdims=True) + TINY)
    closeness = xp.sqrt(table) @ frames
    by_class = xp.sum(xp.max(xp.reshape(closeness, (len(clips), classes, each, -1)), axis=2), axis=-1)
    given = clips.classes[:, None]
    by_class -= 2 * as_float((given >= 0) & (given != arange_like(classes, given)))

    best = xp.argsort(-by_class, axis=-1, stable=True)[:, : min(2, classes)]
    scores = xp.take_along_axis(by_class, best, axis=-1)
    best = xp.where(scores >= scores[:, :1] - _NEARLY_AS_GOOD, best, best[:, :1])
    rows = xp.reshape(best[:, :, None] * each + arange_like(each, best), (len(clips), -1))
    rows = xp.take_along_axis(rows, _most_used(xp.sqrt(_rows_of(table, rows)) @ frames), axis=-1)
    findings = Deferred((as_float(best),), partial(_describe, bank.labels))
    return Choice(transpose(_rows_of(table, rows)), scores[:, 0], findings)


def _rows_of(table: Array, rows: Array) -> Array:
    xp = namespace(table)
    return xp.reshape(xp.take(table, xp.reshape(rows, (-1,)), axis=0), (*rows.shape, -1))


def _most_used(closeness: Array) -> Array:
    """The templates of (clips, templates, frames) that are nearest to the most sound. Of twins, only one counts."""
    xp = namespace(closeness)
    nearest = xp.argmax(closeness, axis=1, keepdims=True)
    usage = xp.sum(closeness * as_float(nearest == arange_like(closeness.shape[1], nearest)[:, None]), axis=-1)
    return xp.argsort(-usage, axis=-1, stable=True)[:, :_TEMPLATES]


def _describe(names: Sequence[str], best: np.ndarray) -> list[Findings]:
    return [Findings(labels=tuple(names[int(number)] for number in row)) for row in best]
