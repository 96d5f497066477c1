"""Run a method over chunks of audio: check, scale, batch, and put the results back together."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from bgmsep.devices import choose_device, device_of, move_to, unwrap
from bgmsep.dsp.arrays import Array, clip, namespace, to_numpy
from bgmsep.dsp.layout import as_channels
from bgmsep.errors import InputError
from bgmsep.files import PathLike
from bgmsep.findings import Findings
from bgmsep.methods import Clips, Guide, Method, load_method
from bgmsep.methods.known_tracks import has_tracks
from bgmsep.methods.masking import no_music
from bgmsep.parallel import prefetch
from bgmsep.prior import Prior
from bgmsep.separation.chunks import Chunk, cut
from bgmsep.separation.recording import Recording, checked_rate

if TYPE_CHECKING:
    from bgmsep.bank import Bank
    from bgmsep.bank.tracks import Tracks

Reference: TypeAlias = PathLike | tuple[Array, int]

_GPU_BATCH_SAMPLES = 1 << 25  # on a CPU one chunk at a time is fastest, as it stays in the cache


class Separator:
    """A method with its settings, ready for any number of recordings. The options are those of `separate`."""

    def __init__(
        self,
        method: str | Method = "auto",
        *,
        bank: "Bank | PathLike | None" = None,
        reference: Reference | None = None,
        strength: float = 1.0,
        prior: bool | PathLike = True,
        device: str = "auto",
        threads: int = 1,
    ) -> None:
        if not isinstance(strength, int | float | np.floating) or not 0 <= strength <= 1:
            raise InputError(f"a strength of {strength!r} is out of range; use 0 (leave alone) to 1 (remove all)")
        self.method, self.strength = method if callable(method) else load_method(method), float(strength)
        if reference is not None and method in ("self-nmf", "template-nmf"):
            raise InputError(f"{method} cannot use a reference; use the method auto or lms")
        self.device, self._threads = choose_device(device), threads
        self.guide = Guide(Prior.load(prior) if not isinstance(prior, bool) else Prior.shipped() if prior else None)
        if bank is not None:
            from bgmsep.bank import Bank

            self.guide = replace(self.guide, bank=bank if isinstance(bank, Bank) else Bank.load(bank))
        if reference is not None:
            self.guide = replace(self.guide, reference=_load_reference(reference))
        _keep_freed_memory()

    def stream(
        self, blocks: Iterable[Array], recording: Recording, label: str | None = None, *, bypass: bool = False
    ) -> Iterator[tuple[Array, Array]]:
        """Successive (foreground, music) blocks, in memory that does not grow with the recording."""
        work = ((recording, chunk) for chunk in cut(blocks, recording.sample_rate))
        return ((foreground, music) for _, foreground, music in self.run(work, label, bypass=bypass))

    def findings(self, recording: Recording) -> Findings:
        found = recording.findings()
        unmatched = has_tracks(self.guide) and not found.tracks and self.method in map(load_method, ("auto", "lms"))
        return replace(found, notes=(*found.notes, "no known track matched")) if unmatched else found

    def run(
        self, work: Iterable[tuple[Recording, Chunk]], label: str | None, *, bypass: bool = False
    ) -> Iterator[tuple[Recording, Array, Array]]:
        """Separate chunks of recordings at one rate; yields each chunk's final foreground and music, in order.

        With `bypass` the audio is only checked.
        """
        guide = None if bypass else replace(self.guide, label=None if label is None else str(label))
        separate_batch, batches = partial(self._separate_batch, guide), self._batches(work)
        threads = self._threads if self.device == "cpu" else 1
        for done in (
            prefetch(separate_batch, batches, ahead=threads, threads=threads)
            if threads > 1
            else map(separate_batch, batches)
        ):
            for recording, chunk, music, findings in done:
                audio, music = recording.accept(chunk, music, findings)
                music = music if self.strength == 1 else music * self.strength
                yield recording, audio - music, music

    def _separate_batch(
        self, guide: Guide | None, batch: list[tuple[Recording, Chunk]]
    ) -> list[tuple[Recording, Chunk, Array, Findings]]:
        by_shape = defaultdict(list)
        results: dict[int, tuple[Array, Findings]] = {}
        for index, (_, chunk) in enumerate(batch):
            by_shape[chunk.audio.shape].append(index)
        for indices in by_shape.values():
            results.update(zip(indices, self._estimate([batch[i] for i in indices], guide), strict=True))
        return [(*pair, *results[index]) for index, pair in enumerate(batch)]

    def _batches(self, work: Iterable[tuple[Recording, Chunk]]) -> Iterator[list[tuple[Recording, Chunk]]]:
        batch, samples = [], 0
        for recording, chunk in work:
            batch.append((recording, chunk))
            samples += math.prod(chunk.audio.shape)
            if self.device == "cpu" or samples >= _GPU_BATCH_SAMPLES:
                yield batch
                batch, samples = [], 0
        if batch:
            yield batch

    def _estimate(self, batch: list[tuple[Recording, Chunk]], guide: Guide | None) -> Iterator[tuple[Array, Findings]]:
        """Each chunk's music, in the chunk's own scale, type and device."""
        (recording, first), xp = batch[0], namespace(batch[0][1].audio)
        audio = move_to(xp.stack([chunk.audio for _, chunk in batch]), self.device)
        xp = namespace(audio)
        peaks = xp.maximum(xp.max(audio, axis=(1, 2), keepdims=True), -xp.min(audio, axis=(1, 2), keepdims=True))
        for index in np.flatnonzero(~np.isfinite(to_numpy(peaks))):
            raise _non_finite(*batch[index])
        # A power of two loses nothing, and keeps very quiet and very loud audio inside float32's range.
        scales = 2 ** xp.ceil(xp.log2(clip(peaks, 1e-36, 1e36)))
        audio /= scales
        clips = Clips(
            xp.astype(audio, xp.float32, copy=False), recording.sample_rate, [r.events_in(c) for r, c in batch]
        )
        estimate = self.method(clips, guide) if guide else no_music(clips)
        music = move_to(estimate.music * scales, device_of(first.audio))
        return ((music[i, ...], findings) for i, findings in enumerate(estimate.findings))


def _load_reference(reference: Reference) -> "Tracks":
    from bgmsep.bank import tracks

    if isinstance(reference, str | os.PathLike):
        return tracks.OneTrack(tracks.prepare_file(Path(reference)))
    if not isinstance(reference, tuple | list) or len(reference) != 2 or np.ndim(reference[1]):
        raise InputError("the reference lacks its sample rate; give a path or (array, sample_rate)")
    audio = to_numpy(as_channels(unwrap(reference[0]), "reference"))
    return tracks.OneTrack(tracks.prepare("reference", audio, checked_rate(reference[1])))


def _non_finite(recording: Recording, chunk: Chunk) -> InputError:
    sample, channel = np.argwhere(~np.isfinite(to_numpy(chunk.audio)).T)[0]
    at = chunk.start + int(sample)
    return InputError(
        f"sample {at} ({recording.time_of(at):.3f} s) of channel {channel + 1} is NaN or infinite; repair the audio"
    )


@cache
def _keep_freed_memory() -> None:
    """Halve the time on Linux, where the allocator hands each spectrogram back to the system.

    Once glibc has seen one large block freed, it keeps blocks up to that size for reuse.
    """
    np.empty(31 << 20, np.uint8)
