"""Template NMF: the bank's event templates held fixed, and the music fitted from the clip."""

from bgmsep.methods import self_nmf
from bgmsep.methods.classes import Choice, choose_templates
from bgmsep.methods.fitting import Model, Recipe, fit
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.listening import Guess, listen
from bgmsep.methods.masking import blend, mask_music, no_music, report

# A few free templates take what the bank lacks, so that a wrong class costs little.
_GUIDED = Recipe(event_templates=4, music_templates=16, apart=8, together=3)
_PLAIN = Recipe(event_templates=0, music_templates=12, apart=15, together=8)


def template_nmf(clips: Clips, guide: Guide) -> Estimate:
    guess = listen(clips, guide)
    return from_choice(clips, guess, choose_templates(clips, guide, guess)) if guess.playing.any() else no_music(clips)


def from_choice(clips: Clips, guess: Guess, choice: Choice) -> Estimate:
    models = [fit_with_bank(clips, guess, choice)]
    if guess.event_share is not None:  # the two fits err differently, and their mean beats either
        models.append(fit(clips, guess, self_nmf.GUIDED))
    share = blend(guess, *(model.event_share for model in models))
    return Estimate(
        mask_music(clips, share, guess.playing), report("template-nmf", clips, guess.playing, choice.findings)
    )


def fit_with_bank(clips: Clips, guess: Guess, choice: Choice) -> Model:
    return fit(clips, guess, _PLAIN if guess.event_share is None else _GUIDED, choice.templates)
