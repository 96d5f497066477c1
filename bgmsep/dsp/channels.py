"""Read users' arrays as floating-point (channels, samples), and check their rates."""

import numpy as np

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float, namespace, squared_norm
from bgmsep.errors import InputError

MOST_CHANNELS = 32
RATES = range(4_000, 384_001)


def as_channels(audio: Array, name: str = "audio") -> Array:
    """(channels, samples) at full scale ±1, in float32 unless it came as float64."""
    xp = namespace(audio)
    if audio.ndim not in (1, 2) or (audio.ndim == 2 and not audio.shape[0]):
        raise InputError(f"{name} shaped {audio.shape} cannot be read; give (samples,) or (channels, samples)")
    audio = audio[None, :] if audio.ndim == 1 else audio
    channels, samples = audio.shape
    if channels > MOST_CHANNELS or (channels > max(samples, 8) and samples):
        raise InputError(
            f"{name} shaped {audio.shape} would have {channels} channels, and the limit is {MOST_CHANNELS}; "
            f"if it is (samples, channels), pass {name}.T"
        )
    if xp.isdtype(audio.dtype, "real floating"):
        return audio if audio.dtype == xp.float64 else xp.astype(audio, xp.float32, copy=False)
    if audio.dtype not in (xp.uint8, xp.int8, xp.int16, xp.int32):
        raise InputError(f"{name} of type {audio.dtype} has no known full scale; give floats, int16, int32 or uint8")
    limits = xp.iinfo(audio.dtype)
    half_range = (limits.max - limits.min + 1) / 2
    return (xp.astype(audio, xp.float32) - (limits.min + half_range)) / half_range


def check_one_recording(audio: Array, remedy: str) -> tuple[str, ...]:
    """Refuse what can only be a batch, and give a note on what may be one."""
    shape = tuple(getattr(audio, "shape", ()))
    if isinstance(audio, list | tuple) and audio and np.ndim(audio[0]):
        shapes = {tuple(np.shape(row)) for row in audio}
        if len(shapes) > 1:
            raise InputError(f"the {len(audio)} rows differ in shape, so they are not one recording; {remedy}")
        shape = (len(audio), *shapes.pop())
    if len(shape) > 2 or (len(shape) == 2 and MOST_CHANNELS < shape[0] < shape[1]):
        raise InputError(f"audio shaped {shape} is a batch; give (samples,) or (channels, samples), or {remedy}")
    if len(shape) == 2 and shape[0] > 2:
        return (f"its {shape[0]} rows were taken as the channels of one recording; for a batch, {remedy}",)
    return ()


def downmix(audio: Array) -> Array:
    """(..., channels, samples) to float32 (..., samples): the mean, or the first channel where the mean cancels.

    >>> bgmsep.downmix(np.array([[0.5, 1.0], [-0.5, -1.0]])).tolist()
    [0.5, 1.0]
    """
    xp, first = namespace(audio), as_float(audio[..., 0, :])
    if audio.shape[-2] == 1:
        return first
    mean = xp.mean(as_float(audio), axis=-2)
    cancels = squared_norm(mean) < 0.02 * squared_norm(first)
    return xp.where(cancels[..., None], first, mean) if any_or_on_gpu(cancels) else mean


def checked_rate(sample_rate: int) -> int:
    if not isinstance(sample_rate, int | float | np.number) or sample_rate not in RATES:
        raise InputError(f"a sample rate of {sample_rate!r} Hz is not usable; give one from 4000 to 384000")
    return int(sample_rate)
