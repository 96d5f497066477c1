"""Self NMF: music and event templates, both fitted to the clip itself."""

from bgmsep.methods.fitting import Recipe, fit
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.listening import Guess, listen
from bgmsep.methods.masking import blend, mask_music, no_music, report

GUIDED = Recipe(event_templates=12, music_templates=16, apart=6, together=3)
_PLAIN = Recipe(event_templates=2, music_templates=24, apart=15, together=15)


def self_nmf(clips: Clips, guide: Guide) -> Estimate:
    return from_guess(clips, listen(clips, guide))


def from_guess(clips: Clips, guess: Guess) -> Estimate:
    if not guess.playing.any():
        return no_music(clips)
    model = fit(clips, guess, _PLAIN if guess.event_share is None else GUIDED)
    music = mask_music(clips, blend(guess, model.event_share), guess.playing)
    return Estimate(music, report("self-nmf", clips, guess.playing))
