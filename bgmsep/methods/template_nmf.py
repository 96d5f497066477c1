"""Template NMF: the bank's event templates held fixed, and the music fitted from the clip."""

from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, any_or_on_gpu, arange_like, as_float, as_index, namespace
from bgmsep.dsp.bands import BAND_EDGES, BANDS
from bgmsep.errors import BankError
from bgmsep.methods import self_nmf
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.prediction import MaskEstimate, predict
from bgmsep.methods.reporting import no_music, report
from bgmsep.methods.self_nmf import Fitter, Recipe
from bgmsep.support.findings import Findings

GUIDED = self_nmf.GUIDED._replace(event_templates=4)  # these take what the bank lacks, so a wrong class costs little
PLAIN = Recipe(event_templates=0, music_templates=12, apart=15, together=8)
_TEMPLATES = 16  # for each clip
_NEARLY_AS_GOOD = 0.004  # a second class within this of the best is used too


class Choice(NamedTuple):
    templates: Array  # (clips, BANDS, n)
    similarity: Array  # (clips,): 1 where the templates match the event's every frame
    findings: Deferred


def template_nmf(
    clips: Clips, guide: Guide, prediction: MaskEstimate | None = None, least_similarity: float = 0.0
) -> Estimate:
    """A clip that resembles its templates by less than `least_similarity` gets Self NMF."""
    prediction = prediction or predict(clips, guide, or_plain=True)
    if not any_or_on_gpu(prediction.music_active):
        return no_music(clips)
    choice, fitter = choose_templates(clips, guide, prediction), Fitter(clips, prediction)
    matches = choice.similarity[:, None] >= least_similarity
    # With the prior the two fits err differently, and their mean beats either.
    weight = as_float(matches)[:, :, None] * (1.0 if prediction.mask is None else 0.5)
    odds: Array = 0.0
    if any_or_on_gpu(weight > 0):
        odds = odds + weight * log_odds(*fitter.fit(GUIDED, PLAIN, choice.templates))
    if any_or_on_gpu(weight < 1):
        odds = odds + (1 - weight) * log_odds(*fitter.fit(self_nmf.GUIDED, self_nmf.PLAIN))
    active, network = prediction.music_active, prediction.by_network
    findings = report("template-nmf", clips, active & matches, choice.findings, network=network)
    findings = findings.plus(report("self-nmf", clips, active & ~matches, network=network))
    return Estimate(mask_music(clips, blend(prediction, odds), active), findings)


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

    mask = 1.0 if prediction.mask is None else prediction.mask
    event = xp.sqrt(clips.band_power * mask * (1 - prediction.outside))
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
    names = np.array(bank.labels, object)
    findings = Deferred((as_float(best),), lambda host: [Findings(labels=tuple(row)) for row in names[as_index(host)]])
    return Choice(_rows_of(table, rows).mT, scores[:, 0], findings)


def _rows_of(table: Array, rows: Array) -> Array:
    xp = namespace(table)
    return xp.reshape(xp.take(table, xp.reshape(rows, (-1,)), axis=0), (*rows.shape, -1))


def _most_used(closeness: Array) -> Array:
    """The templates that are nearest to the most sound, from (clips, templates, frames). Duplicates count once."""
    xp = namespace(closeness)
    nearest = xp.argmax(closeness, axis=1, keepdims=True)
    usage = xp.sum(closeness * as_float(nearest == arange_like(closeness.shape[1], nearest)[:, None]), axis=-1)
    return xp.argsort(-usage, axis=-1, stable=True)[:, :_TEMPLATES]
