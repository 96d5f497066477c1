"""The audio that a model is given: original, cleaned in some way, both, or free of music."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from avel.config import Config
from avel.data import cache
from avel.data.dataset import SECONDS, Clip, Dataset
from avel.data.loading import MediaIndex
from avel.training.banks import Banks, Recipe
from avel.training.extraction import Part
from avel.training.label_leaks import check_bank, check_cleaned_folder
from bgmsep import BgmsepError, FolderJob, InputError, Job, Manifest, Options, Separator
from bgmsep.methods import method_names
from bgmsep.support import absolute, progress_bar, usable_cores

ORIGINAL, CEILING, FOREIGN = "original", "music-free", "another tool"
_AUTO = ("cleaned", "blind", "transductive", "both")  # bgmsep's auto, each with its own bank
_PAPERS = "the paper's protocol: only training clips are cleaned, with the help of their labels"


@dataclass(frozen=True)
class Condition:
    name: str
    parts: Mapping[str, tuple[Part, ...]]  # by clip; several are encoded apart and set side by side
    methods: tuple[str, ...] = (ORIGINAL,)  # what to do to a new video's sound, for each part
    caveat: str = ""
    bank: str = ""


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
        return Condition(audio, _parts_in(Path(config.data.music_free_audio), dataset))
    if audio not in (choices := (*_AUTO, *method_names())):
        if not Path(audio).is_dir():
            raise InputError(f"--audio {audio} is not a folder; give one, or one of {', '.join([ORIGINAL, *choices])}")
        found = _parts_in(absolute(audio), dataset)
        return Condition(audio, found, (FOREIGN,), check_cleaned_folder(found, dataset))
    method, device = "auto" if audio in _AUTO else audio, "cpu" if config.training.device == "cpu" else "auto"
    options = Options(method, strength=config.cleaning.strength, device=device)
    if audio != "blind":
        check_bank(dataset, config)
    banks = Banks(dataset, config, device, _recipe(audio, protocol))
    bank, note = banks.for_new_clips, banks.note()
    if protocol == "paper":
        chosen = [clip for clip in dataset.split("train") if clip.label not in dataset.musical]
        cleaned = own | _clean(chosen, replace(options, bank=bank), config, dataset.classes)
        method, bank = ORIGINAL, None  # a new video is not cleaned
        note = "; ".join(filter(None, [note, _PAPERS]))
    else:
        cleaned = {}
        for own_bank, clips in banks.assign().items():
            cleaned |= _clean(clips, replace(options, bank=own_bank), config, None)
    parts = {name: (own[name], cleaned[name]) if audio == "both" else (cleaned[name],) for name in own}
    return Condition(audio, parts, (ORIGINAL, method) if audio == "both" else (method,), note, str(bank or ""))


def _recipe(audio: str, protocol: str) -> Recipe:
    if audio == "blind":
        return Recipe(uses_given=False)
    if audio in ("template-nmf", "lms"):
        return Recipe(templates=True)
    if audio in _AUTO and protocol != "paper":
        return Recipe(templates=True, tracks_from="all" if audio == "transductive" else "training")
    return Recipe()


def _clean(clips: Sequence[Clip], options: Options, config: Config, classes: list[str] | None) -> dict[str, Part]:
    """Labels reach bgmsep only if `classes` is given."""
    if not clips:
        return {}
    key = cache.key_of(Separator(options).identity(), classes is None)
    folder, jobs = config.work.absolute() / "audio" / f"{options.method}-{key}", {}
    for clip in clips:
        assert clip.video is not None
        labels: dict[str, Any] = {}
        if classes:
            labels = {
                "events": [clip.event_in_video] if clip.event else None,
                "label": classes[clip.label],
                "has_music": clip.has_music,
            }
        output, end_s = folder / f"{cache.key_of(clip.name)}.flac", clip.start_s + SECONDS if clip.is_cut else None
        jobs[clip.name] = Job(clip.video, output, replace(options, start_s=clip.start_s, end_s=end_s, **labels))
    with Manifest.held(folder) as manifest:
        batch = FolderJob(list(jobs.values()), manifest)
        with progress_bar(len(batch.pending), "clip", desc="Cleaning", leave=False) as bar:
            for _, result in batch.run(jobs=usable_cores() if len(batch.pending) > 40 else 1):
                if isinstance(result, BgmsepError):
                    raise result
                bar.update()
    return {name: Part(job.output) for name, job in jobs.items()}


def _parts_in(folder: Path, dataset: Dataset) -> dict[str, tuple[Part, ...]]:
    index, parts = MediaIndex(folder), dict[str, tuple[Part, ...]]()
    for clip in dataset.clips:
        if own := index.find(clip.name) or (not clip.is_cut and clip.video and index.find(clip.video.stem)):
            parts[clip.name] = (Part(own),)
        elif clip.is_cut and (whole := index.find(clip.source)):
            parts[clip.name] = (Part(whole, clip.start_s),)
        else:
            raise InputError(
                f"{folder} has no sound for the clip {clip.name!r}; give a file for every clip, named as its video"
            )
    return parts
