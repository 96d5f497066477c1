"""Choose each clip's event templates: its example's, its label's, or those of the class that it sounds like."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bgmsep.backend.arrays import HUGE, TINY, Array, any_or_on_gpu, arange_like, as_float, as_index, namespace
from bgmsep.dsp.bands import BAND_EDGES, BANDS
from bgmsep.dsp.templates import MOST_TEMPLATES, partials
from bgmsep.errors import BankError
from bgmsep.methods.interface import Clips, Deferred, Guide
from bgmsep.methods.prediction import MaskEstimate
from bgmsep.support.findings import Findings

if TYPE_CHECKING:
    from bgmsep.bank import Bank

_NEARLY_AS_GOOD = 0.004  # a second class within this of the best is used too
_MATCHING = 0.9  # the similarity from which a class's templates help
_LITTLE = 0.2  # of a clip's energy; if the network keeps less, the event may itself be music
_LITTLE_IF_UNKNOWN = 0.45  # the same, where what it keeps is like none of the other classes, as singing is


class Choice(NamedTuple):
    templates: Array  # (clips, BANDS, n), each summing to 1
    matches: Array  # (clips,) bool: they were asked for, or seem to be of this clip's event
    is_doubtful: Array  # (clips,) bool: they are of an instrument that nobody named
    is_ordinary: Array  # (clips,) bool: they are of a bank's class that is not known to be music
    findings: Deferred


class _Classes(NamedTuple):
    templates: Array  # (clips, MOST_TEMPLATES, BANDS)
    places: Array  # (clips, 2): their one or two classes, by place in the bank
    matches: Array


def has_templates(clips: Clips, guide: Guide) -> bool:
    """Whether the user gave any."""
    return clips.example is not None or bool(guide.bank and guide.bank.labels)


def choose_templates(clips: Clips, guide: Guide, prediction: MaskEstimate) -> Choice:
    xp = namespace(clips.audio)
    is_doubtful = is_instrument = xp.zeros_like(clips.classes) > 0
    if clips.example is not None:
        findings = Deferred((), lambda: [Findings()] * len(clips))
        return Choice(_audible(clips.example.mT, clips).mT, ~is_doubtful, is_doubtful, is_doubtful, findings)
    bank = guide.template_bank
    if not bank.labels:
        raise BankError("the bank has no event templates; add some with `bgmsep bank add --events`, or leave it out")
    kept = clips.band_power if prediction.mask is None else clips.band_power * prediction.mask
    chosen = _nearest_classes(clips, bank, kept * (1 - prediction.outside))
    if bank.musical_labels:
        share = xp.sum(kept, axis=(1, 2)) / (xp.sum(clips.band_power, axis=(1, 2)) + TINY)
        is_ordinary = chosen.matches & ~xp.any(chosen.places[:, :1] == bank.musical_tables.places.beside(kept), axis=1)
        is_little = (share < _LITTLE) | ((share < _LITTLE_IF_UNKNOWN) & ~is_ordinary)
        is_doubtful = is_little & (clips.classes < 0)
        is_named = xp.any(clips.classes[:, None] == bank.musical_tables.places.beside(kept), axis=1)
        if any_or_on_gpu(is_instrument := is_named | is_doubtful):
            pairs = zip(_nearest_instrument(clips, bank, 1 - prediction.outside), chosen, strict=True)
            chosen = _Classes(
                *(xp.where(xp.reshape(is_instrument, (-1,) + (1,) * (a.ndim - 1)), a, b) for a, b in pairs)
            )
    names = np.array(bank.labels, object)
    findings = Deferred((chosen.places,), lambda host: [Findings(labels=tuple(row)) for row in names[as_index(host)]])
    return Choice(chosen.templates.mT, chosen.matches, is_doubtful, ~is_instrument, findings)


def closeness(templates: Array, band_power: Array) -> Array:
    """Bhattacharyya coefficients (clips, n, frames) of templates (..., n, BANDS), times each frame's share of sound.

    The best of each frame sum to 1 where the templates match every frame.
    """
    xp = namespace(band_power)
    magnitudes = xp.sqrt(band_power)
    loudness = xp.sum(magnitudes, axis=-2, keepdims=True)
    return xp.sqrt(templates) @ (xp.sqrt(magnitudes * loudness) / (xp.sum(loudness, axis=-1, keepdims=True) + TINY))


def _nearest_classes(clips: Clips, bank: "Bank", event_power: Array) -> _Classes:
    """The given class, or else the one or two nearest to the event."""
    xp, classes, given = namespace(clips.audio), len(bank.labels), clips.classes[:, None]
    table = xp.reshape(_audible(bank.template_table.beside(clips.audio), clips), (-1, BANDS))
    by_class = _class_scores(closeness(table, event_power), classes)
    by_class -= 2 * as_float((given >= 0) & (given != arange_like(classes, given)))
    best = xp.argsort(-by_class, axis=-1, stable=True)[:, : min(2, classes)]
    scores = xp.take_along_axis(by_class, best, axis=-1)
    best = xp.broadcast_to(xp.where(scores >= scores[:, :1] - _NEARLY_AS_GOOD, best, best[:, :1]), (len(clips), 2))
    candidates = _rows_of(table, best, MOST_TEMPLATES)
    templates = _most_used(candidates, closeness(candidates, event_power))
    return _Classes(templates, as_float(best), (scores[:, 0] >= _MATCHING) | (clips.classes >= 0))


def _nearest_instrument(clips: Clips, bank: "Bank", inside: Array) -> _Classes:
    """The given class, or else the musical one whose notes, at any pitch, have the partials that stand out in the clip.

    The network's mask is no guide here, and by its whole spectrum any mixture is nearest to a noise.
    """
    xp, (table, shapes, places) = namespace(clips.audio), (part.beside(clips.audio) for part in bank.musical_tables)
    heard = partials(xp.sqrt(clips.band_power * inside).mT).mT
    by_class = _class_scores(shapes @ heard, places.shape[0])
    best = xp.argmax(by_class + HUGE * as_float(clips.classes[:, None] == places), axis=-1, keepdims=True)
    notes, own_shapes = (_rows_of(rows, best, table.shape[0] // places.shape[0]) for rows in (table, shapes))
    place = xp.broadcast_to(xp.take(places, best[:, 0])[:, None], (len(clips), 2))
    return _Classes(_audible(_most_used(notes, own_shapes @ heard), clips), place, xp.ones_like(clips.classes) > 0)


def _audible(templates: Array, clips: Clips) -> Array:
    """Templates (..., BANDS) without the top bands that a clip at a low rate lacks."""
    has_bins = arange_like(BANDS, templates) < int(np.searchsorted(BAND_EDGES, clips.stft.bins))
    templates = templates * as_float(has_bins)
    return templates / (namespace(templates).sum(templates, axis=-1, keepdims=True) + TINY)


def _class_scores(scores: Array, classes: int) -> Array:
    """(clips, classes × each, frames) to (clips, classes), by each frame's best template."""
    xp = namespace(scores)
    return xp.sum(xp.max(xp.reshape(scores, (scores.shape[0], classes, -1, scores.shape[-1])), axis=2), axis=-1)


def _rows_of(table: Array, classes: Array, each: int) -> Array:
    """The templates (clips, n × each, BANDS) of `classes` (clips, n)."""
    xp = namespace(table)
    taken = xp.take(xp.reshape(table, (-1, each, BANDS)), xp.reshape(classes, (-1,)), axis=0)
    return xp.reshape(taken, (classes.shape[0], -1, BANDS))


def _most_used(templates: Array, scores: Array) -> Array:
    """The templates that are best for the most sound, by `scores` (clips, n, frames). Duplicates count once."""
    xp = namespace(scores)
    nearest = xp.argmax(scores, axis=1, keepdims=True)
    usage = xp.sum(scores * as_float(nearest == arange_like(scores.shape[1], nearest)[:, None]), axis=-1)
    order = xp.argsort(-usage, axis=-1, stable=True)[:, :MOST_TEMPLATES, None]
    return xp.take_along_axis(templates, xp.broadcast_to(order, (*order.shape[:2], BANDS)), axis=1)
