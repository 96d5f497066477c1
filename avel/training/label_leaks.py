"""Refuse banks and cleaned audio that would give away the labels of validation or test clips."""

import functools
from collections import defaultdict
from pathlib import Path

from avel.config import Config
from avel.data import cache
from avel.data.dataset import SECONDS, Clip, Dataset
from avel.data.loading import MediaIndex
from avel.training.extraction import Part
from bgmsep import Bank, Excerpt, InputError, Manifest, sound_digest
from bgmsep.media import AudioStream
from bgmsep.support import progress_bar

_SLACK_S = 0.5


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
                remember(path, functools.partial(sound_digest, excerpt), cache.key_of(excerpt[1:])) in sounds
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


def check_cleaned_folder(parts: dict[str, tuple[Part, ...]], dataset: Dataset) -> str:
    """Refuse sound that is cut short or was cleaned with its labels. Returns a caveat if that cannot be told."""

    @functools.cache
    def manifest_over(folder: Path) -> Manifest:
        is_last = (folder / Manifest.NAME).exists() or folder == folder.parent
        return Manifest(folder) if is_last else manifest_over(folder.parent)

    unverified = 0
    for clip in (*dataset.split("val"), *dataset.split("test")):
        path, start_s = parts[clip.name][0]
        length_s = AudioStream.open(path).duration_s - start_s
        wanted_s = AudioStream.open(str(clip.video)).duration_s - clip.start_s
        if 0 < length_s < min(wanted_s, SECONDS) - _SLACK_S:
            raise InputError(f"{path} lasts {length_s:.1f} s, which is less than its video's sound; clean it whole")
        manifest = manifest_over(path.parent)
        entry = manifest.entry(path)
        settings = entry["settings"] if entry else {}
        if any(settings.get(name) is not None for name in ("events", "label", "has_music")):
            raise InputError(
                f"{path} is a {clip.split} clip that was cleaned with its labels, which gives the answer away; "
                "clean validation and test clips without --annotations, --event or --label"
            )
        is_vouched_for = entry and entry["status"] == "done" and manifest.owns(path)
        # A manifest has only its bank's hash, which does not say what the templates were learned from.
        used_templates = entry and settings.get("bank") and entry.get("findings", {}).get("labels")
        unverified += bool(used_templates or not is_vouched_for)
    caveat = f"unverified: no manifest shows that {unverified} validation and test clips were cleaned without labels"
    return caveat if unverified else ""
