"""Self NMF: music and event templates, both fitted to the clip itself."""

from bgmsep.dsp.arrays import Array, maybe
from bgmsep.methods.fitting import Fitter, Recipe
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.listening import Guess, listen
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.reporting import no_music, report

GUIDED = Recipe(event_templates=12, music_templates=16, apart=6, together=3)
_PLAIN = Recipe(event_templates=2, music_templates=24, apart=15, together=15)


def self_nmf(clips: Clips, guide: Guide) -> Estimate:
    return from_guess(clips, listen(clips, guide))


def from_guess(clips: Clips, guess: Guess) -> Estimate:
    if not maybe(guess.playing):
        return no_music(clips)
    music = mask_music(clips, blend(guess, fitted_odds(Fitter(clips, guess))), guess.playing)
    return Estimate(music, report("self-nmf", clips, guess.playing, network=guess.by_network))


def fitted_odds(fitter: Fitter) -> Array:
    return log_odds(*fitter.fit(GUIDED, _PLAIN))
