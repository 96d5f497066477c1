"""Cancel each layer of known tracks in a batch, and keep the best in each frame."""

from bgmsep.backend.arrays import HUGE, Array, as_float, namespace
from bgmsep.backend.transfers import upload
from bgmsep.dsp.lengths import Lengths
from bgmsep.dsp.smoothing import ramp
from bgmsep.tracks.cancellation import cancel
from bgmsep.tracks.locating import Layers


def remove(spectrum: Array, frames: Lengths, layers: Layers) -> tuple[Array, Array]:
    """The known music (clips, channels, samples), and where each layer is heard (layers, clips, frames)."""
    xp, stft, results, leftovers = namespace(spectrum), layers.stft, [], []
    for layer in range(layers.count):
        tracks, allowed = upload(layers.read(layer), spectrum)
        results.append(cancel(spectrum, frames, tracks, stft, allowed))
        is_absent = 1 - xp.max(allowed, axis=-1, keepdims=True)
        leftovers.append(frames.moving_mean(results[-1].leftover, 1) + HUGE * is_absent)
    if len(results) == 1:
        return results[0].music, results[0].music_active[None, ...]
    best, samples = xp.argmin(xp.stack(leftovers), axis=0), layers.shape[-1]
    gains = (ramp(as_float(best == layer), stft.hop_samples, samples)[:, None, :] for layer in range(layers.count))
    music = sum(result.music * gain for result, gain in zip(results, gains, strict=True))
    return music, xp.stack([result.music_active & (best == layer) for layer, result in enumerate(results)])
