"""Separate audio that is already in memory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.devices import as_kind_of
from bgmsep.dsp.channels import as_channels
from bgmsep.errors import InputError
from bgmsep.methods import Method
from bgmsep.pipeline.chunks import cut, join
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Reference, Separator
from bgmsep.support.files import PathLike
from bgmsep.support.findings import Findings, Span

if TYPE_CHECKING:
    from bgmsep.bank import Bank


@dataclass(frozen=True)
class Separation:
    """`foreground` and `music` are shaped like the audio and sum to it."""

    foreground: Array
    music: Array
    findings: Findings


def separate(
    audio: Array,
    sample_rate: int,
    method: str | Method = "auto",
    *,
    events: Sequence[Span] | None = None,
    bank: "Bank | PathLike | None" = None,
    label: str | None = None,
    reference: Reference | None = None,
    all_music: bool = False,
    strength: float = 1.0,
    prior: bool | PathLike = True,
    device: str = "auto",
) -> Separation:
    """Split audio into its background music and everything else.

    Args:
        audio: (samples,) or (channels, samples), as NumPy, CuPy or torch; the same kind comes back.
            Integers are read at their full scale and come back as float32 at ±1.
        sample_rate: In Hz.
        method: "auto", "neural", "self-nmf", "template-nmf", "lms", or a plugin's name.
        events: [(start_s, end_s), ...] where the wanted sound is, if known.
        bank: Event templates and music tracks, as a `Bank` or its path.
        label: The event's class in the bank, if known.
        reference: The song to remove, as a path or (array, sample_rate); or a list of songs. Other music stays.
        all_music: Beside known tracks, also remove other music, even where the two overlap.
        strength: The share of the music to remove; 0 leaves the audio alone.
        prior: The network: "small", or the path of weights from `bgmsep train`. False runs the plain method.
        device: "auto", "cpu" or "cuda".
    """
    (result,) = separate_many(
        [audio], sample_rate, method,
        events=[events], bank=bank, label=label, reference=reference, all_music=all_music,
        strength=strength, prior=prior, device=device,
    )  # fmt: skip
    return result


def separate_many(
    clips: Iterable[Array],
    sample_rate: int,
    method: str | Method = "auto",
    *,
    events: Sequence[Sequence[Span] | None] | None = None,
    bank: "Bank | PathLike | None" = None,
    label: str | Sequence[str | None] | None = None,
    reference: Reference | None = None,
    all_music: bool = False,
    strength: float = 1.0,
    prior: bool | PathLike = True,
    device: str = "auto",
) -> list[Separation]:
    """`separate` for clips of any lengths, batched on a GPU.

    `events` has one entry for each clip, and `label` is one class for all or one for each.
    """
    separator = Separator(
        method, bank=bank, reference=reference, all_music=all_music, strength=strength, prior=prior, device=device
    )
    originals = list(clips)
    boundaries = [None] * len(originals) if events is None else list(events)
    labels = list(label) if isinstance(label, Iterable) and not isinstance(label, str) else [label] * len(originals)
    if not len(originals) == len(boundaries) == len(labels):
        raise InputError(
            f"events and label need one entry for each of the {len(originals)} clips; use None for unknown"
        )
    if any(isinstance(clip, str | os.PathLike) for clip in originals):
        raise InputError("this takes samples, not a path; call bgmsep.clean_file for a file")
    arrays = [separator.device.admit(clip) for clip in originals]
    recordings = [Recording(sample_rate, spans, name) for spans, name in zip(boundaries, labels, strict=True)]
    with separator.device.near(arrays[0] if arrays else None):
        return [
            Separation(as_kind_of(original, kept), as_kind_of(original, music), separator.findings(recording))
            for original, (kept, music), recording in zip(
                originals, _stems(separator, arrays, recordings), recordings, strict=True
            )
        ]


def _stems(separator: Separator, arrays: list[Array], recordings: list[Recording]) -> Iterator[list[Array]]:
    """Each array's foreground and music, in its own shape."""
    audios, blocks = [as_channels(array) for array in arrays], defaultdict(list)
    for recording, audio in zip(recordings, audios, strict=True):
        recording.check_events(audio.shape[-1] / recording.sample_rate)
    # Like goes with like, so that a GPU's batches need little padding.
    alike = sorted(zip(recordings, audios, strict=True), key=lambda pair: (str(pair[1].dtype), pair[1].shape))
    for recording, *stems in separator.run((r, chunk) for r, audio in alike for chunk in cut([audio], r.sample_rate)):
        blocks[id(recording)].append(stems)
    for array, audio, recording in zip(arrays, audios, recordings, strict=True):
        stems = list(zip(*blocks.pop(id(recording), [(audio, audio)]), strict=True))
        yield [namespace(audio).reshape(join(stem), array.shape) for stem in stems]
