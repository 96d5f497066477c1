"""Put chunks of any lengths on the device as one batch, in one upload."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float, clip, is_on_host, namespace, pad
from bgmsep.backend.devices import Device
from bgmsep.backend.transfers import like, split
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.stft import Stft
from bgmsep.methods import Clips, Guide, Method
from bgmsep.methods.interface import Frames
from bgmsep.models.prior import NetworkOutput
from bgmsep.support.findings import Span

_PADDING_HOPS = 16  # unequal chunks are padded to a multiple of this, so that few shapes need plans and tables


class ChunkRequest(NamedTuple):
    """One chunk to separate, and what is known about it."""

    audio: Array  # (channels, samples)
    sample_rate: int
    events: Sequence[Span] | None = None  # in the chunk's own time
    label: str | None = None
    start_s: float = 0.0  # in the recording
    example: np.ndarray | None = None  # templates (BANDS, n) of the sound to keep
    method: Method | None = None  # in place of the engine's, for a first pass
    elsewhere: np.ndarray | None = None  # from that pass: `Frames` of other chunks, stacked
    network_output: NetworkOutput | None = None  # and this chunk's own
    claimed: Sequence[Span] | None = None  # where the user says that music plays, in the chunk's own time

    @property
    def kind(self) -> tuple:
        """Chunks of one kind can share a batch."""
        extras = np.shape(self.example), np.shape(self.elsewhere), bool(self.method), bool(self.claimed)  # type: ignore[arg-type]
        return self.sample_rate, self.audio.shape[0], str(self.audio.dtype), str(self.audio.device), *extras


class Packed(NamedTuple):
    clips: Clips
    scales: Array  # (clips, 1, 1), by which each was divided
    is_finite: Array  # (clips, 1, 1); the others are replaced by silence


def pack(requests: Sequence[ChunkRequest], guide: Guide, device: Device) -> Packed:
    first, lengths = requests[0], [request.audio.shape[-1] for request in requests]
    stft, is_even = Stft.for_rate(first.sample_rate), len(set(lengths)) == 1
    step = 1 if is_even else _PADDING_HOPS * stft.hop_samples
    shape = len(requests), first.audio.shape[0], step * math.ceil(max(lengths) / step)
    frames = stft.frame_count(shape[-1])
    rows = [_tables(request, guide, stft, frames) for request in requests]
    tables = {name: np.stack([row[name] for row in rows], dtype=np.float32) for name in rows[0]}
    flat = np.concatenate(list(tables.values()), axis=None)
    if is_on_host(first.audio):
        staging = device.staging(math.prod(shape) + flat.size, first.audio.dtype)
        audio, room = split(staging, [shape, flat.shape])
        room[...] = flat
        _fill(audio, requests)
        audio, flat = split(device.upload(staging), [shape, flat.shape])
    else:
        audio = namespace(first.audio).empty(shape, dtype=first.audio.dtype, device=first.audio.device)
        flat = like(flat, audio)
        _fill(audio, requests)

    xp = namespace(audio)
    tables = dict(zip(tables, split(as_float(flat), [table.shape for table in tables.values()]), strict=True))
    peaks = xp.maximum(xp.max(audio, axis=(1, 2), keepdims=True), -xp.min(audio, axis=(1, 2), keepdims=True))
    is_finite = xp.isfinite(peaks)
    if any_or_on_gpu(~is_finite):
        audio, peaks = (xp.where(is_finite, values, xp.zeros_like(peaks)) for values in (audio, peaks))
    # A power of two loses nothing, and keeps very quiet and very loud audio inside float32's range.
    scales = 2 ** xp.ceil(xp.log2(clip(peaks, 1e-36, 1e36)))
    audio /= scales
    events, labels = [request.events for request in requests], [request.label for request in requests]
    samples = UNPADDED if is_even else Lengths(tables["length"])
    elsewhere = Frames.split(tables["elsewhere"]) if "elsewhere" in tables else None
    output = NetworkOutput(tables["mask"], tables["music_logits"]) if "mask" in tables else None
    known = tables["outside"], tables["class"], samples, tables.get("example"), elsewhere, output, tables.get("claimed")
    clips = Clips(as_float(audio), first.sample_rate, lengths, events, labels, *known)
    return Packed(clips, scales, is_finite)


def _fill(batch: Array, requests: Sequence[ChunkRequest]) -> None:
    for number, request in enumerate(requests):
        length = request.audio.shape[-1]
        batch[number, :, :length] = request.audio
        if length < batch.shape[-1]:
            batch[number, :, length:] = 0


def _tables(request: ChunkRequest, guide: Guide, stft: Stft, padded_frames: int) -> dict[str, Any]:
    """What goes to the device beside the chunk's audio. `Clips` describes each."""
    length, hop_s = request.audio.shape[-1], stft.hop_samples / request.sample_rate
    frames = np.arange(padded_frames)
    outside = (frames < stft.frame_count(length)) & (request.events is not None)
    for start_s, end_s in request.events or ():
        outside &= (frames * hop_s < start_s - hop_s) | (frames * hop_s > end_s + hop_s)
    labels = [] if request.label is None else guide.template_bank.labels
    place = labels.index(request.label) if request.label in labels else -1
    tables = {
        "length": length,
        "class": place,
        "outside": outside,
        "example": request.example,
        "elsewhere": request.elsewhere,
    }
    if request.claimed:
        is_claimed = [
            (frames * hop_s > start_s - hop_s) & (frames * hop_s < end_s + hop_s) for start_s, end_s in request.claimed
        ]
        tables["claimed"] = np.any(is_claimed, axis=0)
    if request.network_output:
        tables |= {
            name: pad(own, 0, padded_frames - own.shape[-1]) for name, own in request.network_output._asdict().items()
        }
    return {name: table for name, table in tables.items() if table is not None}
