"""Separate audio that is already in memory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.devices import as_kind_of
from bgmsep.dsp.channels import MOST_CHANNELS, as_channels, check_one_recording
from bgmsep.errors import InputError
from bgmsep.methods import Method
from bgmsep.pipeline.chunks import cut, join
from bgmsep.pipeline.options import check_array_options
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator, separator_for
from bgmsep.support.findings import Findings, Span


@dataclass(frozen=True)
class Separation:
    """`foreground` and `music` are shaped like the audio and sum to it."""

    foreground: Array
    music: Array
    findings: Findings


def separate(
    audio: Array,
    sample_rate: int,
    method: Separator | str | Method = "auto",
    *,
    events: Sequence[Span] | None = None,
    **options: Any,
) -> Separation:
    """Split one recording into its background music and everything else.

    Its rows are channels, which share one decision and one mask. For a batch of clips, call `separate_many`.

    Args:
        audio: (samples,) or (channels, samples), as NumPy, CuPy or torch; the same kind comes back.
            Integers are read at their full scale and come back as float32 at ±1.
        sample_rate: In Hz.
        method: "auto", "neural", "self-nmf", "template-nmf", "lms", "cancel", a plugin's name, or a `Separator`.
        events: [(start_s, end_s), ...] where the wanted sound is, if known.
        **options: `only`, `keep`, `bank`, `label`, `examples`, `reference`, `all_music`, `strength`, `prior` and
            `device`, as in `Options`.

    Example:
        >>> from bgmsep.media import read
        >>> audio, rate = read("in.wav")
        >>> result = bgmsep.separate(audio, rate, strength=0.8)
        >>> np.allclose(result.foreground + result.music, audio, atol=1e-6)
        True
    """
    notes = check_one_recording(audio, "call separate_many")
    result = separate_many([audio], sample_rate, method, events=[events], **options)[0]
    return replace(result, findings=replace(result.findings, notes=(*result.findings.notes, *notes)))


def separate_many(
    clips: Iterable[Array],
    sample_rate: int,
    method: Separator | str | Method = "auto",
    *,
    events: Sequence[Sequence[Span] | None] | None = None,
    label: str | Sequence[str | None] | None = None,
    **options: Any,
) -> list[Separation]:
    """`separate` for clips of any lengths at one rate, batched on a GPU.

    Args:
        clips: A list, each (samples,) or (channels, samples); or a batch, (clips, samples) or
            (clips, channels, samples). Each is cleaned alone. A lone (2, samples) array is two mono clips here.
        events: One list of spans, or None, for each clip.
        label: One class for all, or one for each.

    Example:
        >>> [result.music.shape for result in bgmsep.separate_many([np.zeros(800), np.zeros((2, 90))], 16_000)]
        [(800,), (2, 90)]
    """
    check_array_options(options)
    if getattr(clips, "ndim", 2) < 2:
        raise InputError("this takes several clips, and was given the samples of one; call separate, or pass [clip]")
    shape = tuple(getattr(clips, "shape", ()))
    if len(shape) == 2 and shape[0] > shape[1] and shape[1] <= MOST_CHANNELS:
        raise InputError(
            f"an array shaped {shape} would be {shape[0]} clips of {shape[1]} samples; "
            "if it is (samples, channels), call separate with audio.T"
        )
    (separator, given), originals = separator_for(method, options), list(clips)
    boundaries = [None] * len(originals) if events is None else list(events)
    labels = list(label) if isinstance(label, Iterable) and not isinstance(label, str) else [label] * len(originals)
    if not len(originals) == len(boundaries) == len(labels):
        raise InputError(
            f"events and label need one entry for each of the {len(originals)} clips; use None for unknown"
        )
    if any(isinstance(clip, str | os.PathLike) for clip in originals):
        raise InputError("this takes samples, not a path; call bgmsep.clean_file for a file")
    arrays = [separator.device.admit(clip) for clip in originals]
    recordings = [
        Recording(
            sample_rate, replace(given.for_separator(), events=spans, label=name, only=given.only, keep=given.keep)
        )
        for spans, name in zip(boundaries, labels, strict=True)
    ]
    with separator.device.near(arrays[0] if arrays else None):
        return [
            Separation(as_kind_of(original, kept), as_kind_of(original, music), separator.findings(recording))
            for original, (kept, music), recording in zip(
                originals, _stems(separator, arrays, recordings), recordings, strict=True
            )
        ]


def _between(audio: Array, sample_rate: int, start_s: float, end_s: float) -> Array:
    return audio[:, round(start_s * sample_rate) : round(end_s * sample_rate)]


def _stems(separator: Separator, arrays: list[Array], recordings: list[Recording]) -> Iterator[list[Array]]:
    """Each array's foreground and music, in its own shape."""
    audios, blocks = [as_channels(array) for array in arrays], defaultdict(list)
    separator = separator.sized_for(sum(a.shape[-1] / r.sample_rate for a, r in zip(audios, recordings, strict=True)))
    for recording, audio in zip(recordings, audios, strict=True):
        recording.check_times(audio.shape[-1] / recording.sample_rate)
        separator.read_examples(recording, partial(_between, audio, recording.sample_rate))
    # Like goes with like, so that a GPU's batches need little padding.
    alike = sorted(zip(recordings, audios, strict=True), key=lambda pair: (str(pair[1].dtype), pair[1].shape))
    for recording, *stems in separator.run((r, chunk) for r, audio in alike for chunk in cut([audio], r.sample_rate)):
        blocks[id(recording)].append(stems)
    for array, audio, recording in zip(arrays, audios, recordings, strict=True):
        stems = list(zip(*blocks.pop(id(recording), [(audio, audio)]), strict=True))
        yield [namespace(audio).reshape(join(stem), array.shape) for stem in stems]
