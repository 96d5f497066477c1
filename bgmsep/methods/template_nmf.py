"""Template NMF: an example's or a bank's templates decide what is kept, as far as they explain the clip."""

from bgmsep.backend.arrays import TINY, Array, any_or_on_gpu, as_float, at_least, clip, namespace, sigmoid
from bgmsep.dsp.factorisation import Factors, refine, start
from bgmsep.dsp.masks import soft_mask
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

_EVEN_CONTRAST, _CONTRAST_WEIGHT, _RESCUE_WEIGHT = 0.8, 5.0, 7.0
_RESCUED = 0.65  # an event is music if the templates keep e^this times what the blind mask would of it
_ORDINARY = 1.3  # a bank's other classes must rescue this much more, as speech's templates also fit a singer
_SUSPICION = 4.5  # logits of music activity that an instrument raises by itself; half counts if music seems loud
_DOUBT = 0.7  # of the mask's decibels, that are spared where the instrument is only a guess
_BLIND_WEIGHT = 0.4  # the least, for an event that is not music
_LEAST_WEIGHT = 0.3  # of the fit with the templates, beside Self NMF's; the two err differently
_NMF_WEIGHT, _LOUD = 0.3, 0.15  # for an instrument, of NMF's own mask, once the music has this share of the energy
_FREE_TEMPLATES, _UPDATES = 8, 12  # of that NMF
_HEAD_START = 0.02  # its free templates start this much quieter, so that the given ones take what they can


def template_nmf(
    clips: Clips, guide: Guide, prediction: MaskEstimate | None = None, *, if_matching: bool = False
) -> Estimate:
    """With `if_matching`, a clip that no class of the bank resembles gets Self NMF."""
    blind = prediction or predict(clips, guide, or_plain=True, if_music=True)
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

    They are trusted if they resemble what they keep more than what they reject, and the more of it the blind mask
    would remove: an instrument is rescued, and no other event is given up for it.
    """
    assert blind.mask is not None
    assert blind.music_logits is not None
    xp, templates, prior = namespace(clips.audio), choice.templates, prior if prior.takes_templates else Prior.shipped()
    mask, logits = prior.predict(clips.spectrum, clips.cell_power, clips.band_power, clips.frames, templates)
    kept, agreed = _share(clips, mask), xp.minimum(mask, blind.mask)
    rescued = _log_ratio(kept, _share(clips, agreed)) - _ORDINARY * as_float(choice.is_ordinary)[:, None]
    is_musical = clip(rescued / _RESCUED, 0.0, 1.0)
    # Beside a voice, only the rescued part is like the templates.
    rejected, *wanted = (_misfit(templates, clips.band_power * part) for part in (1 - mask, mask, (mask - agreed) ** 2))
    odds = _RESCUE_WEIGHT * is_musical + _CONTRAST_WEIGHT * (_log_ratio(rejected, xp.minimum(*wanted)) - _EVEN_CONTRAST)
    trust = sigmoid(odds) * as_float(matches)
    loudness = clip((1 - kept) / _LOUD, 0.0, 1.0)
    weight, suspicion = _NMF_WEIGHT * is_musical * loudness, _SUSPICION * is_musical * (1 - loudness / 2)
    mask = mask + weight[:, :, None] * (xp.maximum(_semi_supervised_mask(clips, templates), agreed) - mask)
    gentle = mask ** (1 - _DOUBT * as_float(choice.is_doubtful))[:, None, None]
    mask = blind.mask + (trust * (1 - _BLIND_WEIGHT * (1 - is_musical)))[:, :, None] * (gentle - blind.mask)
    logits = blind.music_logits + trust * (logits - suspicion - blind.music_logits)
    return from_network(clips, NetworkOutput(mask, logits)).within(blind.music_active), trust


def _share(clips: Clips, mask: Array) -> Array:
    """Of each clip's energy: (clips, 1)."""
    kept, whole = (clips.frames.overall_mean(clips.band_power * part)[..., 0] for part in (mask, 1))
    return kept / (whole + TINY)


def _misfit(templates: Array, band_power: Array) -> Array:
    xp = namespace(band_power)
    return at_least(1 - xp.sum(xp.max(closeness(templates.mT, band_power), axis=1), axis=-1, keepdims=True), 1e-4)


def _log_ratio(above: Array, below: Array) -> Array:
    xp = namespace(above)
    return xp.log(above + TINY) - xp.log(below + TINY)


def _semi_supervised_mask(clips: Clips, templates: Array) -> Array:
    """The templates' share of a fit in which free templates take the rest."""
    V, held = namespace(templates).sqrt(clips.band_power), templates.shape[-1]
    V /= clips.frames.overall_mean(V) + TINY
    W, H = start(V, _FREE_TEMPLATES, fixed=templates, frames=clips.frames)
    H[:, held:, :] *= _HEAD_START
    fitted = refine(V, Factors(W, H), _UPDATES, fixed=held)
    return soft_mask(fitted.model(slice(held)), fitted.model(slice(held, None)))
