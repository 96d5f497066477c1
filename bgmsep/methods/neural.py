"""The network's mask alone, with no NMF."""

from bgmsep.dsp.arrays import maybe
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.listening import listen
from bgmsep.methods.masking import mask_music
from bgmsep.methods.reporting import no_music, report


def neural(clips: Clips, guide: Guide) -> Estimate:
    guess = listen(clips, guide)
    if not maybe(guess.playing):
        return no_music(clips)
    music = mask_music(clips, guess.event_share, guess.playing)
    return Estimate(music, report("neural", clips, guess.playing, network=True))
