"""Auto: cancel a track that matches; elsewhere use templates that match, or else Self NMF."""

from dataclasses import replace

from bgmsep.dsp.arrays import as_float, maybe, namespace
from bgmsep.methods import self_nmf, template_nmf
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.known_tracks import cancel_tracks, has_tracks
from bgmsep.methods.listening import Guess, listen
from bgmsep.methods.residue import codec_noise

_MATCHING = 0.9  # the likeness from which a class's templates help
_FEWEST_UNCOVERED = 12  # frames; fewer are just the end of a fade


def auto(clips: Clips, guide: Guide) -> Estimate:
    if not has_tracks(guide):
        return _mask(clips, guide, listen(clips, guide))
    cancelled, playing = cancel_tracks(clips, guide)
    if maybe(playing):
        cancelled = cancelled._replace(music=cancelled.music + codec_noise(clips, cancelled.music, playing))
    uncovered = clips.frames.keep(~playing)
    uncovered &= namespace(playing).sum(as_float(uncovered), axis=1, keepdims=True) >= _FEWEST_UNCOVERED
    if not maybe(uncovered):
        return cancelled
    rest = replace(clips, audio=clips.audio - cancelled.music) if maybe(playing) else clips
    return cancelled.plus(_mask(rest, guide, listen(rest, guide).within(uncovered)))


def _mask(clips: Clips, guide: Guide, guess: Guess) -> Estimate:
    if guide.bank and guide.bank.labels:
        return template_nmf.from_guess(clips, guide, guess, least_likeness=_MATCHING)
    return self_nmf.from_guess(clips, guess)
