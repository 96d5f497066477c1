"""Auto: cancel a track that matches; elsewhere use templates that match, or else Self NMF."""

import numpy as np

from bgmsep.methods import self_nmf
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.known_tracks import cancel_tracks, has_tracks
from bgmsep.methods.listening import Guess, listen

_MATCHING = 0.9  # the likeness from which a class's templates help
_FEWEST_UNCOVERED = 12  # frames; fewer are just the end of a fade


def auto(clips: Clips, guide: Guide) -> Estimate:
    if not has_tracks(guide):
        return _mask(clips, guide, listen(clips, guide))
    cancelled, playing = cancel_tracks(clips, guide)
    uncovered = ~playing & (np.sum(~playing, axis=1, keepdims=True) >= _FEWEST_UNCOVERED)
    if not uncovered.any():
        return cancelled
    rest = Clips(clips.audio - cancelled.music, clips.sample_rate, clips.events) if playing.any() else clips
    guess = listen(rest, guide)
    return cancelled.plus(_mask(rest, guide, guess._replace(playing=guess.playing & uncovered)))


def _mask(clips: Clips, guide: Guide, guess: Guess) -> Estimate:
    if not (guide.bank and guide.bank.labels and guess.playing.any()):
        return self_nmf.from_guess(clips, guess)
    from bgmsep.methods import classes, template_nmf

    choice = classes.choose_templates(clips, guide, guess)
    matches = (choice.likeness >= _MATCHING)[:, None]
    estimates = []
    if matches.any():
        estimates.append(template_nmf.from_choice(clips, guess._replace(playing=guess.playing & matches), choice))
    if not matches.all():
        estimates.append(self_nmf.from_guess(clips, guess._replace(playing=guess.playing & ~matches)))
    return estimates[0] if len(estimates) == 1 else estimates[0].plus(estimates[1])
