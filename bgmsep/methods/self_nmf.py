"""Self NMF: music and event templates, both fitted to the clip itself."""

from bgmsep.backend.arrays import Array, any_or_on_gpu
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.nmf_fit import Fitter, Recipe
from bgmsep.methods.prediction import MaskEstimate, predict
from bgmsep.methods.reporting import no_music, report

GUIDED = Recipe(event_templates=12, music_templates=16, apart=6, together=3)
_PLAIN = Recipe(event_templates=2, music_templates=24, apart=15, together=15)


def self_nmf(clips: Clips, guide: Guide) -> Estimate:
    return from_prediction(clips, predict(clips, guide))


def from_prediction(clips: Clips, prediction: MaskEstimate) -> Estimate:
    if not any_or_on_gpu(prediction.music_active):
        return no_music(clips)
    music = mask_music(clips, blend(prediction, fitted_odds(Fitter(clips, prediction))), prediction.music_active)
    return Estimate(music, report("self-nmf", clips, prediction.music_active, network=prediction.by_network))


def fitted_odds(fitter: Fitter) -> Array:
    return log_odds(*fitter.fit(GUIDED, _PLAIN))
