"""Run a method over whole recordings: cut them into chunks, separate each, and overlap the results."""

import copy
import inspect
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import bgmsep
from bgmsep.backend.arrays import Array
from bgmsep.backend.devices import CPU
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.channels import as_channels, checked_rate
from bgmsep.errors import InputError
from bgmsep.methods import Guide, Method, load_method
from bgmsep.methods.cancel import has_tracks
from bgmsep.methods.reporting import no_music
from bgmsep.models.prior import Prior
from bgmsep.pipeline.chunks import Chunk, cut
from bgmsep.pipeline.device_choice import choose_device, engine_for, sized_for
from bgmsep.pipeline.engine import Engine
from bgmsep.pipeline.examples import Examples, Reader
from bgmsep.pipeline.options import SEPARATOR_OPTIONS, Options, Song
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.whole_recording import with_other_chunks
from bgmsep.support import digest
from bgmsep.support.findings import Findings

if TYPE_CHECKING:
    from bgmsep.bank.tracks import Tracks

_ONLY_CHECK = Engine(lambda clips, guide: no_music(clips), Guide(None), CPU, threads=1)


class Separator:
    """A method with its network, bank and references loaded once, for any number of recordings.

    Args:
        method: A method, or whole `Options`.
        threads: For the chunks of one recording on the CPU; by default those that BLAS may use, up to four.
        **options: `bank`, `reference`, `examples`, `all_music`, `strength`, `prior` and `device`, as in `Options`.

    Example:
        >>> separator = bgmsep.Separator(reference="song.mp3")
        >>> bgmsep.separate(np.zeros(16_000), 16_000, separator).findings.notes
        ('no known track matched',)
    """

    def __init__(self, method: Options | str | Method = "auto", *, threads: int | None = None, **options: Any) -> None:
        self.options = given = replace(method, **options) if isinstance(method, Options) else Options(method, **options)
        self.method = given.method if callable(given.method) else load_method(given.method)
        self.device, prior = choose_device(given.device), Prior.chosen(given.prior)
        bank = bgmsep.Bank.load(given.bank) if isinstance(given.bank, str | os.PathLike) else given.bank
        names = [f"reference {n + 1}" for n in range(len(given.reference))] if given.reference[1:] else ["reference"]
        self.guide = Guide(prior, bank, list(map(_load_song, given.reference, names)), given.all_music)
        self._examples = Examples(given.examples)
        # A folder job's workers swap this for the GPU server.
        self.engine = engine_for(self.method, self.guide, self.device, threads)

    def sized_for(self, duration_s: float) -> "Separator":
        """A copy for a job of this much audio, so that `device="auto"` can take the GPU if that repays.

        >>> bgmsep.Separator(strength=0.5).sized_for(8 * 3600).options.strength
        0.5
        """
        sized = copy.copy(self)
        sized.engine = sized_for(self.engine, duration_s)
        return sized

    @property
    def cancels_tracks(self) -> bool:
        return self.method in map(load_method, ("auto", "cancel", "lms"))

    def read_examples(self, recording: Recording, read: Reader) -> None:
        """Before a recording is run, take the examples that are stretches of it from `read(start_s, end_s)`.

        >>> separator, recording = bgmsep.Separator(examples=[(0, 2)]), bgmsep.Recording(44_100)
        >>> separator.read_examples(recording, lambda start_s, end_s: bgmsep.media.read("in.wav", end_s=end_s)[0])
        """
        recording.example = self._examples.templates(read, recording.sample_rate)

    def stream(self, blocks: Iterable[Array], recording: Recording) -> Iterator[tuple[Array, Array]]:
        """Turn (channels, samples) blocks into (foreground, music) blocks, in memory that does not grow."""
        work = ((recording, chunk) for chunk in cut(blocks, recording.sample_rate))
        return (stems[1:] for stems in self.run(work))

    def run(self, work: Iterable[tuple[Recording, Chunk]]) -> Iterator[tuple[Recording, Array, Array]]:
        """Each chunk's final foreground and music, in order. A chunk with nothing to clean is only checked."""
        waiting: deque[tuple[Recording, Chunk]] = deque()

        def requests(run: Iterable[tuple[Recording, Chunk]]) -> Iterator[ChunkRequest]:
            for recording, chunk in run:
                waiting.append((recording, chunk))
                example = self._examples.shared if recording.example is None else recording.example
                yield recording.request_for(chunk)._replace(example=example)

        def taught(run: Iterable[tuple[Recording, Chunk]]) -> Iterator[ChunkRequest]:
            for (_, learns), own in itertools.groupby(run, lambda item: (id(item[0]), self._learns_from_all(item[0]))):
                plain = requests(own)
                yield from with_other_chunks(plain, self.engine) if learns else plain

        for is_wanted, run in itertools.groupby(work, lambda item: item[0].wants(item[1], self.options.strength)):
            for result in self.engine(taught(run)) if is_wanted else _ONLY_CHECK(requests(run)):
                recording, chunk = waiting.popleft()
                yield recording, *recording.overlap(chunk, result, self.options.strength)

    def _learns_from_all(self, recording: Recording) -> bool:
        """Whether chunks learn from each other. That takes time, which `auto` spends only where events are marked."""
        is_marked = self.options.method == "auto" and bool(recording.options.events) and not has_tracks(self.guide)
        return is_marked or self.options.method == "self-nmf"

    def findings(self, recording: Recording) -> Findings:
        """What was found in a recording that has been run through."""
        if recording.options.has_music is False:
            return Findings(notes=("marked as having no music",))
        found, label, notes = recording.merged_findings(), recording.options.label, []
        if not found.tracks and (self.guide.reference or (has_tracks(self.guide) and self.cancels_tracks)):
            notes.append("no known track matched")
        elif found.tracks:
            named = [tracks.tracks[0].name for tracks in self.guide.reference]
            notes += [f'"{name}" was not heard' for name in named if all(name != t.name for t in found.tracks)]
        is_consulted = found.labels or (found.music_spans and self.guide.bank and self.guide.bank.labels)
        if is_consulted and label is not None and str(label) not in self.guide.template_bank.labels:
            notes.append(f"the bank has no class {str(label)!r}, so the audio decided")
        return replace(found, notes=(*found.notes, *notes))

    def identity(self) -> dict[str, Any]:
        """All of it that decides a result, with files as hashes, to key stored results. References must be paths."""
        options, guide, module = self.options, self.guide, inspect.getmodule(self.method)
        is_plugin = module and module.__name__.partition(".")[0] != "bgmsep"
        source = Path(getattr(module, "__file__", None) or "")
        return {
            "version": bgmsep.__version__,
            "revision": bgmsep.ALGORITHM_REVISION,
            "method": getattr(options.method, "__qualname__", options.method),
            "plugin": digest(source) if is_plugin and source.is_file() else None,
            "strength": float(options.strength),
            "prior": guide.prior and guide.prior.digest,
            "bank": guide.bank and guide.bank.digest,
            "reference": " ".join(digest(Path(song)) for song in options.reference) or None,
            "all_music": options.all_music,
            **self._examples.settings,
        }


def _load_song(song: Song, name: str) -> "Tracks":
    from bgmsep.bank import tracks

    if isinstance(song, str | os.PathLike):
        return tracks.OneTrack(tracks.prepare_file(Path(song)))
    if not isinstance(song, tuple | list) or len(song) != 2 or np.ndim(song[1]):
        raise InputError("the reference lacks its sample rate; give a path or (array, sample_rate)")
    audio = to_numpy(as_channels(CPU.admit(song[0]), "reference"))
    return tracks.OneTrack(tracks.prepare(name, audio, checked_rate(song[1])))


def separator_for(method: Separator | str | Method, options: dict[str, Any]) -> tuple[Separator, Options]:
    """A call's separator and options. One that is already loaded keeps its own bank, references and so on."""
    if not isinstance(method, Separator):
        return (separator := Separator(method, **options)), separator.options
    if fixed := [name for name in options if name in SEPARATOR_OPTIONS]:
        raise InputError(f"{fixed[0]} is fixed when a Separator is made; give it there")
    return method, replace(method.options, **options)
