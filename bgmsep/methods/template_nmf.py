"""Template NMF: the bank's event templates held fixed, and the music fitted from the clip."""

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float
from bgmsep.methods import self_nmf
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.nmf_fit import Fitter, Model, Recipe
from bgmsep.methods.prediction import MaskEstimate, predict
from bgmsep.methods.reporting import no_music, report
from bgmsep.methods.template_choice import Choice, choose_templates

_GUIDED = self_nmf.GUIDED._replace(event_templates=4)  # these take what the bank lacks, so a wrong class costs little
_PLAIN = Recipe(event_templates=0, music_templates=12, apart=15, together=8)


def template_nmf(clips: Clips, guide: Guide) -> Estimate:
    return from_prediction(clips, guide, predict(clips, guide))


def from_prediction(clips: Clips, guide: Guide, prediction: MaskEstimate, *, least_likeness: float = 0.0) -> Estimate:
    """A clip that resembles its templates by less than `least_likeness` gets Self NMF."""
    if not any_or_on_gpu(prediction.music_active):
        return no_music(clips)
    choice, fitter = choose_templates(clips, guide, prediction), Fitter(clips, prediction)
    matches = choice.likeness[:, None] >= least_likeness
    # With the prior the two fits err differently, and their mean beats either.
    weight = as_float(matches)[:, :, None] * (1.0 if prediction.mask is None else 0.5)
    odds: Array = 0.0
    if any_or_on_gpu(weight > 0):
        odds = odds + weight * log_odds(*fit_with_bank(fitter, choice))
    if any_or_on_gpu(weight < 1):
        odds = odds + (1 - weight) * self_nmf.fitted_odds(fitter)
    findings = report(
        "template-nmf", clips, prediction.music_active & matches, choice.findings, network=prediction.by_network
    )
    return Estimate(
        mask_music(clips, blend(prediction, odds), prediction.music_active),
        findings.plus(report("self-nmf", clips, prediction.music_active & ~matches, network=prediction.by_network)),
    )


def fit_with_bank(fitter: Fitter, choice: Choice) -> Model:
    return fitter.fit(_GUIDED, _PLAIN, choice.templates)
