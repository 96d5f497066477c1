"""Refuse a bank whose event templates were learned from validation or test clips."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from avel.config import Config
from avel.data import cache
from avel.data.dataset import SECONDS, Clip, Dataset
from avel.data.loading import MediaIndex
from bgmsep.bank import Bank, Excerpt, sound_digest
from bgmsep.errors import InputError
from bgmsep.support.progress import progress_bar


def check_bank(dataset: Dataset, config: Config) -> None:
    """Clips are known by their files' hashes and their sounds', so a new name or new boundaries hide none."""
    if not config.cleaning.bank or not (sounds := (bank := Bank.load(config.cleaning.bank)).sound_digests()):
        return
    spans = defaultdict(list)
    for file, start_s, end_s in bank.learned_excerpts():
        spans[file].append((start_s, end_s))
    held_out = _held_out(dataset, config)
    digests = cache.content_digests([path for _, path, _ in held_out], config.work)
    with (
        cache.memo(config.work / "sounds.sqlite") as remember,
        progress_bar(len(held_out), "clip", desc="Checking the bank", leave=False) as bar,
    ):
        for (clip, path, start_s), digest in zip(held_out, digests, strict=True):
            overlaps = any(first < start_s + SECONDS and start_s < last for first, last in spans[digest])
            if overlaps or any(
                remember(path, partial(sound_digest, excerpt), cache.key_of(excerpt[1:])) in sounds
                for excerpt in _usual_excerpts(clip, path, start_s)
            ):
                raise InputError(
                    f"{config.cleaning.bank} learned from the {clip.split} clip {clip.name!r}, which gives its answer "
                    "away; unset cleaning.bank, or build it from annotations that have a split column"
                )
            bar.update()


def _held_out(dataset: Dataset, config: Config) -> list[tuple[Clip, Path, float]]:
    """Each file that holds a validation or test clip's sound, and the clip's start in it."""
    clips = [*dataset.split("val"), *dataset.split("test")]
    files = [(clip, clip.video, clip.start_s) for clip in clips if clip.video]
    if config.data.music_free_audio:
        index = MediaIndex(Path(config.data.music_free_audio))
        files += [(clip, path, 0.0) for clip in clips if (path := index.find(clip.name))]
    return files


def _usual_excerpts(clip: Clip, path: Path, start_s: float) -> list[Excerpt]:
    """What `bgmsep bank build` learns of a clip: its event with annotations, and its whole file without."""
    events = [Excerpt(path, start_s + clip.event[0], start_s + clip.event[1])] if clip.event else []
    return events if clip.is_cut else [*events, Excerpt(path)]
