"""The audio that a model hears: original, cleaned in some way, both, or free of music."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from avel.config import Config
from avel.data import cache
from avel.data.dataset import SECONDS, Clip, Dataset
from avel.data.loading import MediaIndex
from avel.training.features import Part
from bgmsep.batch.manifest import NAME, Manifest
from bgmsep.batch.running import Batch
from bgmsep.batch.task import Settings
from bgmsep.errors import BgmsepError, InputError
from bgmsep.methods import method_names
from bgmsep.parallel import usable_cores
from bgmsep.progress import progress_bar
from bgmsep.separation.cleaning import Job

ORIGINAL, CEILING = "original", "music-free"


@dataclass(frozen=True)
class Condition:
    name: str
    parts: dict[str, tuple[Part, ...]]  # by clip; several are encoded apart and set side by side
    methods: tuple[str, ...] = (ORIGINAL,)  # what to do to a new video's sound, for each part
    caveat: str = ""


def prepare(audio: str, dataset: Dataset, config: Config, protocol: str = "blind") -> Condition:
    """Clean whatever `audio` needs."""
    own = {clip.name: Part(clip.video or Path(), clip.start_s) for clip in dataset.clips}
    if audio == ORIGINAL:
        return Condition(audio, {name: (part,) for name, part in own.items()})
    if config.data.features:
        raise InputError(
            f"published features cannot be cleaned; for --audio {audio}, unset data.features and give the videos"
        )
    if audio == CEILING:
        if not config.data.music_free_audio:
            raise InputError("there is no music-free sound; set data.music_free_audio")
        return Condition(audio, _in_folder(Path(config.data.music_free_audio), dataset))
    if audio not in ("cleaned", "both", *method_names()):
        return _from_other_tool(audio, dataset)
    method = "auto" if audio in ("cleaned", "both") else audio
    if protocol == "paper":
        chosen = [clip for clip in dataset.split("train") if clip.label not in dataset.musical]
        cleaned = own | _clean(chosen, method, config, dataset.classes)
        method, caveat = (
            ORIGINAL,
            "the paper's protocol: only training clips are cleaned, with the help of their labels",
        )
    else:
        cleaned, caveat = _clean(dataset.clips, method, config, None), ""
    if audio == "both":
        return Condition(audio, {name: (own[name], cleaned[name]) for name in own}, (ORIGINAL, method), caveat)
    return Condition(audio, {name: (cleaned[name],) for name in own}, (method,), caveat)


def cleaning_settings(method: str, config: Config) -> Settings:
    bank, device = config.cleaning.bank, "cpu" if config.training.device == "cpu" else "auto"
    return Settings(method, Path(bank) if bank else None, strength=config.cleaning.strength, device=device)


def _clean(clips: Sequence[Clip], method: str, config: Config, classes: list[str] | None) -> dict[str, Part]:
    """Labels reach bgmsep only if `classes` is given."""
    settings = cleaning_settings(method, config)
    key = cache.key_of(settings.identity(settings.separator()), classes is None)
    folder, jobs = config.work.absolute() / "audio" / f"{method}-{key}", {}
    for clip in clips:
        assert clip.video is not None
        labels: dict[str, Any] = {}
        if classes:
            events = [(clip.start_s + clip.event[0], clip.start_s + clip.event[1])] if clip.event else None
            labels = {"events": events, "label": classes[clip.label], "has_music": clip.has_music}
        output, end_s = folder / f"{cache.key_of(clip.name)}.flac", clip.start_s + SECONDS if clip.is_cut else None
        jobs[clip.name] = Job(clip.video, output, start_s=clip.start_s, end_s=end_s, **labels)
    with Manifest.held(folder) as manifest:
        batch = Batch(list(jobs.values()), manifest, settings, plot=False, overwrite=False)
        with progress_bar(len(batch.pending), "clip", desc="Cleaning", leave=False) as bar:
            for _, result in batch.run(jobs=usable_cores() if len(batch.pending) > 40 else 1):
                if isinstance(result, BgmsepError):
                    raise result
                bar.update()
    return {name: Part(job.output) for name, job in jobs.items()}


def _in_folder(folder: Path, dataset: Dataset) -> dict[str, tuple[Part, ...]]:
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


def _from_other_tool(audio: str, dataset: Dataset) -> Condition:
    folder = Path(os.path.abspath(audio))
    if not folder.is_dir():
        choices = ", ".join([ORIGINAL, "cleaned", "both", *method_names()])
        raise InputError(f"--audio {audio} is not a folder; give one, or one of {choices}")
    parts = _in_folder(folder, dataset)
    # A subfolder of a job's output is still covered by that job's manifest.
    manifest = Manifest(next((parent for parent in (folder, *folder.parents) if (parent / NAME).exists()), folder))
    unverified = 0
    for clip in (*dataset.split("val"), *dataset.split("test")):
        path = parts[clip.name][0].path
        entry = manifest.entry(path)
        settings = entry["settings"] if entry else {}
        if any(settings.get(name) is not None for name in ("events", "label", "has_music")):
            raise InputError(
                f"{path} is a {clip.split} clip that was cleaned with its labels, which gives the answer away; "
                "clean validation and test clips without --annotations, --event or --label"
            )
        unverified += not (entry and entry["status"] == "done" and manifest.owns(path))
    caveat = f"unverified: no manifest shows that {unverified} validation and test clips were cleaned without labels"
    return Condition(audio, parts, caveat=caveat if unverified else "")
