"""Template NMF: an example's or a bank's templates decide what is kept, as far as they explain the clip."""

from bgmsep.backend.arrays import TINY, Array, any_or_on_gpu, as_float, at_least, namespace, sigmoid
from bgmsep.methods import self_nmf
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.prediction import MaskEstimate, from_network, predict
from bgmsep.methods.reporting import no_music, report
from bgmsep.methods.self_nmf import Fitter, Recipe
from bgmsep.methods.template_choice import Choice, choose_templates, closeness
from bgmsep.models.prior import NetworkOutput, Prior

GUIDED = self_nmf.GUIDED._replace(event_templates=2)  # these take what the templates lack, so wrong ones cost little
PLAIN = Recipe(event_templates=0, music_templates=12, apart=15, together=8)

_EVEN_CONTRAST, _CONTRAST_WEIGHT, _RESCUE_WEIGHT = 0.5, 6.0, 2.0
_DOUBT = 0.4  # of the mask's decibels, that are spared where the instrument is only a guess
_LEAST_WEIGHT = 0.3  # of the fit with the templates, beside Self NMF's; the two err differently


def template_nmf(
    clips: Clips, guide: Guide, prediction: MaskEstimate | None = None, *, if_matching: bool = False
) -> Estimate:
    """With `if_matching`, a clip that no class of the bank resembles gets Self NMF."""
    blind = prediction or predict(clips, guide, or_plain=True)
    if not any_or_on_gpu(blind.music_active):
        return no_music(clips)
    choice = choose_templates(clips, guide, blind)
    matches = (choice.matches | (not if_matching))[:, None]
    if not any_or_on_gpu(matches):
        return self_nmf.self_nmf(clips, guide, blind)
    prediction, weight = blind, as_float(matches)
    if guide.prior:
        prediction, trust = _with_templates(clips, guide.prior, blind, choice, matches)
        weight = trust + (weight - trust) * _LEAST_WEIGHT
    fitter = Fitter(clips, prediction)
    odds = weight[:, :, None] * log_odds(*fitter.fit(GUIDED, PLAIN, choice.templates))
    if any_or_on_gpu(weight < 1):
        odds += (1 - weight)[:, :, None] * log_odds(*fitter.fit(self_nmf.GUIDED, self_nmf.PLAIN))
    active, network = prediction.music_active, prediction.by_network
    findings = report("template-nmf", clips, active & matches, choice.findings, network=network)
    findings = findings.plus(report("self-nmf", clips, active & ~matches, network=network))
    mask = blend(clips, prediction, odds, fitter.passage.leak_odds())
    return Estimate(mask_music(clips, mask, active), findings)


def _with_templates(
    clips: Clips, prior: Prior, blind: MaskEstimate, choice: Choice, matches: Array
) -> tuple[MaskEstimate, Array]:
    """The blind estimate, moved towards the one that the templates give, by how far they are trusted: (clips, 1).

    They are trusted if they resemble what they keep more than what they reject, and the more they keep beside the
    blind mask: an instrument is rescued, and no other event is given up for it.
    """
    assert blind.mask is not None
    assert blind.music_logits is not None
    templates, prior = choice.templates, prior if prior.takes_templates else Prior.shipped()
    shown = prior.predict(clips.spectrum, clips.cell_power, clips.band_power, clips.frames, templates)
    odds = _RESCUE_WEIGHT * _rescued(clips, shown.mask, blind.mask) + _CONTRAST_WEIGHT * _log_ratio(
        _EVEN_CONTRAST * _misfit(templates, clips.band_power * (1 - shown.mask)),
        _misfit(templates, clips.band_power * shown.mask),
    )
    trust = sigmoid(odds) * as_float(matches)
    gentle = shown.mask ** (1 - _DOUBT * as_float(choice.is_doubtful))[:, None, None]
    mask = blind.mask + trust[:, :, None] * (gentle - blind.mask)
    logits = blind.music_logits + trust * (shown.music_logits - blind.music_logits)
    return from_network(clips, NetworkOutput(mask, logits)).within(blind.music_active), trust


def _rescued(clips: Clips, mask: Array, blind_mask: Array) -> Array:
    return _log_ratio(*(clips.frames.overall_mean(clips.band_power * one)[..., 0] for one in (mask, blind_mask)))


def _misfit(templates: Array, band_power: Array) -> Array:
    xp = namespace(band_power)
    return at_least(1 - xp.sum(xp.max(closeness(templates.mT, band_power), axis=1), axis=-1, keepdims=True), 1e-4)


def _log_ratio(above: Array, below: Array) -> Array:
    xp = namespace(above)
    return xp.log(above + TINY) - xp.log(below + TINY)
