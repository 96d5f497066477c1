"""Template NMF: the bank's event templates held fixed, and the music fitted from the clip."""

from bgmsep.dsp.arrays import Array, as_float, maybe
from bgmsep.methods import self_nmf
from bgmsep.methods.classes import Choice, choose_templates
from bgmsep.methods.fitting import Fitter, Model, Recipe
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.listening import Guess, listen
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.reporting import no_music, report

_GUIDED = self_nmf.GUIDED._replace(event_templates=4)  # these take what the bank lacks, so a wrong class costs little
_PLAIN = Recipe(event_templates=0, music_templates=12, apart=15, together=8)


def template_nmf(clips: Clips, guide: Guide) -> Estimate:
    return from_guess(clips, guide, listen(clips, guide))


def from_guess(clips: Clips, guide: Guide, guess: Guess, *, least_likeness: float = 0.0) -> Estimate:
    """A clip that resembles its templates by less than `least_likeness` gets Self NMF."""
    if not maybe(guess.playing):
        return no_music(clips)
    choice, fitter = choose_templates(clips, guide, guess), Fitter(clips, guess)
    matches = choice.likeness[:, None] >= least_likeness
    # With the prior the two fits err differently, and their mean beats either.
    weight = as_float(matches)[:, :, None] * (1.0 if guess.event_share is None else 0.5)
    odds: Array = 0.0
    if maybe(weight > 0):
        odds = odds + weight * log_odds(*fit_with_bank(fitter, choice))
    if maybe(weight < 1):
        odds = odds + (1 - weight) * self_nmf.fitted_odds(fitter)
    findings = report("template-nmf", clips, guess.playing & matches, choice.findings, network=guess.by_network)
    return Estimate(
        mask_music(clips, blend(guess, odds), guess.playing),
        findings.plus(report("self-nmf", clips, guess.playing & ~matches, network=guess.by_network)),
    )


def fit_with_bank(fitter: Fitter, choice: Choice) -> Model:
    return fitter.fit(_GUIDED, _PLAIN, choice.templates)
