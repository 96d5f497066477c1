"""The audio that a model is given: original, cleaned in some way, both, or free of music."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from avel.config import Config
from avel.data import cache
from avel.data.dataset import SECONDS, Clip, Dataset
from avel.data.loading import MediaIndex
from avel.training.extraction import Part
from avel.training.label_leaks import check_bank, check_cleaned_folder
from bgmsep import Bank, BgmsepError, Excerpt, FolderJob, InputError, Job, Manifest, Options, Separator
from bgmsep.methods import method_names
from bgmsep.support import Span, absolute, progress_bar, usable_cores

ORIGINAL, CEILING, FOREIGN = "original", "music-free", "another tool"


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
    if audio not in ("cleaned", "both", *method_names()):
        if not Path(audio).is_dir():
            choices = ", ".join([ORIGINAL, "cleaned", "both", *method_names()])
            raise InputError(f"--audio {audio} is not a folder; give one, or one of {choices}")
        found = _parts_in(absolute(audio), dataset)
        return Condition(audio, found, (FOREIGN,), check_cleaned_folder(found, dataset))
    method = "auto" if audio in ("cleaned", "both") else audio
    check_bank(dataset, config)
    bank, caveats = config.cleaning.bank, []
    if not bank and method in ("template-nmf", "lms") and not (bank := _training_bank(dataset, config)):
        caveats.append("no training clip is marked free of music, so the templates are bgmsep's starter bank")
    device = "cpu" if config.training.device == "cpu" else "auto"
    options = Options(method, Path(bank) if bank else None, strength=config.cleaning.strength, device=device)
    if protocol == "paper":
        chosen = [clip for clip in dataset.split("train") if clip.label not in dataset.musical]
        cleaned, method = own | _clean(chosen, options, config, dataset.classes), ORIGINAL
        bank = ""  # a new video is not cleaned
        caveats.append("the paper's protocol: only training clips are cleaned, with the help of their labels")
    else:
        cleaned = _clean(dataset.clips, options, config, None)
    parts = {name: (own[name], cleaned[name]) if audio == "both" else (cleaned[name],) for name in own}
    return Condition(audio, parts, (ORIGINAL, method) if audio == "both" else (method,), "; ".join(caveats), bank)


def _training_bank(dataset: Dataset, config: Config) -> str:
    """A bank of the music-free training clips, as the paper makes one; or "" if there are none."""
    clips = [clip for clip in dataset.split("train") if clip.has_music is False and clip.event and clip.video]
    if not clips:
        return ""
    sounds: dict[str, list[Excerpt]] = defaultdict(list)
    for clip in clips:
        sounds[dataset.classes[clip.label]].append(Excerpt(str(clip.video), *_event_in_video(clip)[0]))
    digests = cache.content_digests([Path(str(clip.video)) for clip in clips], config.work)
    key = cache.key_of(digests, [(dataset.classes[clip.label], _event_in_video(clip)) for clip in clips])
    path = config.work.absolute() / "audio" / f"train-{key}.bank"
    if not path.exists():
        with Bank.creating(path) as bank, progress_bar(len(clips), "clip", desc="Building a bank", leave=False) as bar:
            bank.add(events=sounds, progress=lambda path: bar.update())
    return str(path)


def _event_in_video(clip: Clip) -> list[Span]:
    return [(clip.start_s + clip.event[0], clip.start_s + clip.event[1])] if clip.event else []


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
                "events": _event_in_video(clip) or None,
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
