"""Put chunks of any lengths on the device as one batch, in one upload."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float, clip, is_on_host, namespace
from bgmsep.backend.devices import Device
from bgmsep.backend.transfers import like, split
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.stft import Stft
from bgmsep.methods import Clips, Guide
from bgmsep.support.findings import Span

_PADDING_HOPS = 16  # unequal chunks are padded to a multiple of this, so that few shapes need plans and tables


class ChunkRequest(NamedTuple):
    """One chunk to separate, and what is known about it."""

    audio: Array  # (channels, samples)
    sample_rate: int
    events: Sequence[Span] | None = None  # in the chunk's own time
    label: str | None = None
    start_s: float = 0.0  # in the recording

    @property
    def kind(self) -> tuple:
        """Chunks of one kind can share a batch."""
        return self.sample_rate, self.audio.shape[0], str(self.audio.dtype), str(self.audio.device)


class Packed(NamedTuple):
    clips: Clips
    scales: Array  # (clips, 1, 1), by which each was divided
    is_finite: Array  # (clips, 1, 1); the others are replaced by silence


def pack(requests: Sequence[ChunkRequest], guide: Guide, device: Device) -> Packed:
    first, lengths = requests[0], [request.audio.shape[-1] for request in requests]
    stft, is_even = Stft.for_rate(first.sample_rate), len(set(lengths)) == 1
    step = 1 if is_even else _PADDING_HOPS * stft.hop_samples
    shape = len(requests), first.audio.shape[0], step * math.ceil(max(lengths) / step)
    marks = np.stack([_marks(request, guide, stft, shape[-1]) for request in requests])
    if is_on_host(first.audio):
        staging = device.staging(math.prod(shape) + marks.size, first.audio.dtype)
        audio, room = split(staging, [shape, marks.shape])
        room[...] = marks
        _fill(audio, requests)
        audio, marks = split(device.upload(staging), [shape, marks.shape])
    else:
        audio = namespace(first.audio).empty(shape, dtype=first.audio.dtype, device=first.audio.device)
        marks = like(marks, audio)
        _fill(audio, requests)

    xp, marks = namespace(audio), as_float(marks)
    peaks = xp.maximum(xp.max(audio, axis=(1, 2), keepdims=True), -xp.min(audio, axis=(1, 2), keepdims=True))
    is_finite = xp.isfinite(peaks)
    if any_or_on_gpu(~is_finite):
        audio, peaks = (xp.where(is_finite, values, xp.zeros_like(peaks)) for values in (audio, peaks))
    # A power of two loses nothing, and keeps very quiet and very loud audio inside float32's range.
    scales = 2 ** xp.ceil(xp.log2(clip(peaks, 1e-36, 1e36)))
    audio /= scales
    events, labels = [request.events for request in requests], [request.label for request in requests]
    samples = UNPADDED if is_even else Lengths(marks[:, 0])
    clips = Clips(as_float(audio), first.sample_rate, lengths, events, labels, marks[:, 2:], marks[:, 1], samples)
    return Packed(clips, scales, is_finite)


def _fill(batch: Array, requests: Sequence[ChunkRequest]) -> None:
    for number, request in enumerate(requests):
        length = request.audio.shape[-1]
        batch[number, :, :length] = request.audio
        if length < batch.shape[-1]:
            batch[number, :, length:] = 0


def _marks(request: ChunkRequest, guide: Guide, stft: Stft, padded: int) -> np.ndarray:
    """The chunk's length, its label's place in the bank, and a 1 for each whole frame that is clear of every event."""
    length, hop_s = request.audio.shape[-1], stft.hop_samples / request.sample_rate
    frames = np.arange(stft.frame_count(padded))
    outside = (frames < stft.frame_count(length)) & (request.events is not None)
    for start_s, end_s in request.events or ():
        outside &= (frames * hop_s < start_s - hop_s) | (frames * hop_s > end_s + hop_s)
    labels = [] if request.label is None else guide.template_bank.labels
    return np.concatenate(
        [[length, labels.index(request.label) if request.label in labels else -1], outside], dtype=np.float32
    )
