"""A method with its settings, run over whole recordings."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from bgmsep.backend.arrays import Array
from bgmsep.backend.devices import CPU, Device, choose_device
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.channels import as_channels
from bgmsep.errors import InputError
from bgmsep.methods import Guide, Method, load_method
from bgmsep.methods.cancel import has_tracks
from bgmsep.methods.reporting import no_music
from bgmsep.models import Prior
from bgmsep.pipeline.chunks import Chunk, cut
from bgmsep.pipeline.engine import Engine, Result
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.recording import Recording, checked_rate
from bgmsep.support.files import PathLike
from bgmsep.support.findings import Findings

if TYPE_CHECKING:
    from bgmsep.bank import Bank
    from bgmsep.bank.tracks import Tracks

Song: TypeAlias = PathLike | tuple[Array, int]
Reference: TypeAlias = Song | Sequence[Song]

_ONLY_CHECK = Engine(lambda clips, guide: no_music(clips), Guide(None))


class Separator:
    """A method with its settings, ready for any number of recordings. The options are those of `separate`."""

    def __init__(
        self,
        method: str | Method = "auto",
        *,
        bank: "Bank | PathLike | None" = None,
        reference: Reference | None = None,
        all_music: bool = False,
        strength: float = 1.0,
        prior: bool | PathLike = True,
        device: str | Device = "auto",
        threads: int | None = None,
    ) -> None:
        if not isinstance(strength, int | float | np.floating) or not 0 <= strength <= 1:
            raise InputError(f"a strength of {strength!r} is out of range; use 0 (leave alone) to 1 (remove all)")
        self.method, self.strength = method if callable(method) else load_method(method), float(strength)
        songs = songs_of(reference)
        if songs and method in ("neural", "self-nmf", "template-nmf"):
            raise InputError(f"{method} cannot use a reference; use the method auto or lms")
        if method == "neural" and prior is False:
            raise InputError("the method neural is the network alone, so it needs one; leave out --no-prior")
        if all_music and method == "lms":
            raise InputError("lms puts no mask on what it cancels, so it cannot remove all music; use the method auto")
        self.device = choose_device(device)
        self.guide = Guide(Prior.chosen(prior))
        if bank is not None:
            from bgmsep.bank import Bank

            self.guide = replace(self.guide, bank=bank if isinstance(bank, Bank) else Bank.load(bank))
        names = [f"reference {number + 1}" for number in range(len(songs))] if len(songs) > 1 else ["reference"]
        self.guide = replace(self.guide, reference=list(map(_load_song, songs, names)), all_music=all_music)
        # A folder job's workers swap this for the engine that they share.
        self.engine: Callable[[Iterable[ChunkRequest]], Iterator[Result]] = Engine(
            self.method, self.guide, self.device, threads
        )

    def stream(
        self, blocks: Iterable[Array], recording: Recording, *, bypass: bool = False
    ) -> Iterator[tuple[Array, Array]]:
        """Successive (foreground, music) blocks, in memory that does not grow with the recording."""
        work = ((recording, chunk) for chunk in cut(blocks, recording.sample_rate))
        return ((foreground, music) for _, foreground, music in self.run(work, bypass=bypass))

    def run(
        self, work: Iterable[tuple[Recording, Chunk]], *, bypass: bool = False
    ) -> Iterator[tuple[Recording, Array, Array]]:
        """Each chunk's final foreground and music, in order. With `bypass` the audio is only checked."""
        waiting: deque[tuple[Recording, Chunk]] = deque()

        def requests() -> Iterator[ChunkRequest]:
            for recording, chunk in work:
                waiting.append((recording, chunk))
                yield recording.request_for(chunk)

        for result in (_ONLY_CHECK if bypass else self.engine)(requests()):
            recording, chunk = waiting.popleft()
            audio, music = recording.accept(chunk, result)
            music = music if self.strength == 1 else music * self.strength
            yield recording, audio - music, music

    def findings(self, recording: Recording) -> Findings:
        found, label, notes = recording.findings(), recording.label, []
        if has_tracks(self.guide) and not found.tracks and self.method in map(load_method, ("auto", "lms")):
            notes.append("no known track matched")
        elif found.tracks:
            named = [tracks.tracks[0].name for tracks in self.guide.reference]
            notes += [f'"{name}" was not heard' for name in named if all(name != t.name for t in found.tracks)]
        is_consulted = found.labels or (found.music_spans and self.guide.bank and self.guide.bank.labels)
        if is_consulted and label is not None and str(label) not in self.guide.template_bank.labels:
            notes.append(f"the bank has no class {str(label)!r}, so the audio decided")
        return replace(found, notes=(*found.notes, *notes))


def songs_of(reference: Reference | None) -> list[Song]:
    """A path, an (array, sample_rate) pair, or a list of either, as a list."""
    if isinstance(reference, tuple | list) and not (len(reference) == 2 and isinstance(reference[1], Number)):
        return list(reference)
    return [] if reference is None else [cast(Song, reference)]


def _load_song(reference: Song, name: str) -> "Tracks":
    from bgmsep.bank import tracks

    if isinstance(reference, str | os.PathLike):
        return tracks.OneTrack(tracks.prepare_file(Path(reference)))
    if not isinstance(reference, tuple | list) or len(reference) != 2 or np.ndim(reference[1]):
        raise InputError("the reference lacks its sample rate; give a path or (array, sample_rate)")
    audio = to_numpy(as_channels(CPU.admit(reference[0]), "reference"))
    return tracks.OneTrack(tracks.prepare(name, audio, checked_rate(reference[1])))
