"""The network's mask alone, with no NMF."""

from bgmsep.backend.arrays import any_or_on_gpu
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import mask_music
from bgmsep.methods.prediction import predict
from bgmsep.methods.reporting import no_music, report


def neural(clips: Clips, guide: Guide) -> Estimate:
    prediction = predict(clips, guide, if_music=True)
    if not any_or_on_gpu(prediction.music_active):
        return no_music(clips)
    music = mask_music(clips, prediction.mask, prediction.music_active)
    return Estimate(music, report("neural", clips, prediction.music_active, network=True))
