"""Folders of sound that avel did not clean itself."""

from functools import cache
from pathlib import Path

from avel.data.dataset import SECONDS, Dataset
from avel.data.loading import MediaIndex
from avel.training.features import Part
from bgmsep import Manifest
from bgmsep.errors import InputError
from bgmsep.media import AudioStream

_SLACK_S = 0.5


def sounds_in(folder: Path, dataset: Dataset) -> dict[str, tuple[Part, ...]]:
    index, parts = MediaIndex(folder), {}
    for clip in dataset.clips:
        if own := index.find(clip.name) or (not clip.is_cut and clip.video and index.find(clip.video.stem)):
            parts[clip.name] = (Part(own),)
        elif clip.is_cut and (whole := index.find(clip.source)):
            parts[clip.name] = (Part(whole, clip.start_s),)
        else:
            raise InputError(
                f"{folder} has no sound for the clip {clip.name!r}; give a file for every clip, named as its video"
            )
    return dict(parts)


def vet(parts: dict[str, tuple[Part, ...]], dataset: Dataset) -> str:
    """Refuse sound that is cut short or was cleaned with its labels. Returns a caveat if that cannot be told."""

    @cache
    def manifest_over(folder: Path) -> Manifest:
        return (
            Manifest(folder)
            if (folder / Manifest.NAME).exists() or folder == folder.parent
            else manifest_over(folder.parent)
        )

    unverified = 0
    for clip in (*dataset.split("val"), *dataset.split("test")):
        path, start_s = parts[clip.name][0]
        length_s, wanted_s = (
            AudioStream.open(path).duration_s - start_s,
            AudioStream.open(str(clip.video)).duration_s - clip.start_s,
        )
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
