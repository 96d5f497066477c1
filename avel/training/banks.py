"""The banks that a dataset teaches: tracks that its clips share, and templates of its music-free training clips.

A training clip would be cleaned better than any new clip by a bank that had learned from it, and a model would come to
count on that. So the training clips are cross-fitted: each half is cleaned with what the other half teaches.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from avel.config import Config
from avel.data import cache
from avel.data.dataset import Clip, Dataset, stable_hash
from avel.data.waveforms import RATE
from bgmsep import Bank, Excerpt, Options, Separator, learn_bank
from bgmsep.media import read_mono
from bgmsep.support import atomic, progress_bar, usable_cores


class Recipe(NamedTuple):
    """What a bank should hold. Whatever `cleaning.bank` holds is not learned."""

    uses_given: bool = True
    templates: bool = False
    tracks_from: Literal["", "training", "all"] = ""


class Banks:
    """Each bank is a file in the work folder, named by all that it was learned from."""

    def __init__(self, dataset: Dataset, config: Config, device: str, recipe: Recipe) -> None:
        self._dataset, self._config, self._device = dataset, config, device
        self._is_weak = config.training.supervision == "weak"
        self._given = Path(config.cleaning.bank) if recipe.uses_given and config.cleaning.bank else None
        held = Bank.load(self._given) if self._given else Bank.build()
        self._wants_templates = recipe.templates and not held.labels
        self._tracks_from = "" if held.tracks else recipe.tracks_from
        self.for_new_clips = self._learn(dataset.split("train"))

    def assign(self) -> dict[Path | None, list[Clip]]:
        """Each bank, and the clips to clean with it."""
        first, second = _halves(self._dataset.split("train"))
        assigned = defaultdict(list, {self.for_new_clips: [c for c in self._dataset.clips if c.split != "train"]})
        for clips, teachers in ((first, second), (second, first)):
            assigned[self._learn(teachers)] += clips
        return assigned

    def note(self) -> str:
        """Where the bank came from, for the results."""
        bank = Bank.load(self.for_new_clips) if self.for_new_clips else Bank.build()
        clips = "training clips only" if self._tracks_from == "training" else "all clips, the scored ones too"
        templates = f"templates of {len(bank.labels)} class(es) from the music-free training clips"
        if not bank.labels:
            templates = "no training clip is marked free of music, so no templates are learned"
        facts = {
            "uses the bank named in cleaning.bank": self._given,
            f"{len(bank.tracks)} track(s) learned from {clips}": self._tracks_from,
            templates: self._wants_templates,
        }
        return "; ".join(fact for fact, holds in facts.items() if holds)

    def _learn(self, teachers: Sequence[Clip]) -> Path | None:
        bank = self._given
        if videos := self._track_videos(teachers):
            bank = self._with_tracks(bank, videos)
        examples = [clip for clip in teachers if clip.has_music is False and (clip.event or self._is_weak)]
        if self._wants_templates and examples:
            bank = self._with_templates(bank, examples)
        return bank

    def _track_videos(self, teachers: Sequence[Clip]) -> list[Path]:
        """Whole files. A performance that recurs is no track, so the musical classes teach none."""
        if self._tracks_from == "all":  # the scored clips' labels may not choose among them
            return sorted({clip.video for clip in self._dataset.clips if clip.video})
        chosen = (c for c in teachers if c.has_music is not False and c.label not in self._dataset.musical)
        held_out = {clip.video for clip in self._dataset.clips if clip.split != "train"}
        return sorted({c.video for c in chosen if self._tracks_from and c.video and c.video not in held_out})

    def _with_tracks(self, base: Path | None, videos: list[Path]) -> Path:
        if not (path := self._path("tracks", base, videos)).exists():
            with (
                atomic(path, [*videos, *filter(None, [base])]) as draft,
                progress_bar(len(videos), "clip", leave=False) as bar,
            ):

                def advance(step: str, done: int, total: int) -> None:
                    bar.set_description(f"Shared tracks, {step}", refresh=False)
                    bar.total = total
                    bar.update(done - bar.n)

                jobs = usable_cores() if len(videos) > 40 else 1
                learn_bank(
                    videos,
                    into=_copy(base, draft),
                    jobs=jobs,
                    scratch=path.parent,
                    device=self._device,
                    progress=advance,
                )
        return path

    def _with_templates(self, base: Path | None, clips: list[Clip]) -> Path:
        if self._is_weak:  # no boundaries are shown
            clips = [replace(clip, event=None) for clip in clips]
        videos = [Path(str(clip.video)) for clip in clips]
        spans = [(self._dataset.classes[clip.label], clip.event_in_video) for clip in clips]
        if not (path := self._path("train", base, videos, spans)).exists():
            sounds = defaultdict(list)
            for video, (label, span) in zip(videos, spans, strict=True):
                sounds[label].append(Excerpt(video, *span))
            audible = {label: own for label, own in sounds.items() if any(map(_is_audible, own))}
            with (
                atomic(path, [*videos, *filter(None, [base])]) as draft,
                progress_bar(len(clips), "clip", desc="Event templates", leave=False) as bar,
            ):
                _copy(base, draft).add(events=audible, progress=lambda path: bar.update())
        return path

    def _path(self, name: str, base: Path | None, videos: list[Path], *more: object) -> Path:
        work = self._config.work
        key = cache.key_of(
            Separator(Options(bank=base, device="cpu")).identity(), cache.content_digests(videos, work), *more
        )
        return work.absolute() / "audio" / f"{name}-{key}.bank"


def _copy(base: Path | None, path: Path) -> Bank:
    (Bank.load(base) if base else Bank.build()).save(path)
    return Bank.load(path)


def _is_audible(excerpt: Excerpt) -> bool:
    return bool(read_mono(excerpt.path, RATE, excerpt.start_s, excerpt.end_s).any())


def _halves(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Whole sources, dealt so that each half has its share of each class's music-free clips."""
    ranked = sorted(clips, key=lambda clip: (clip.has_music is not False, clip.label, stable_hash(clip.source)))
    first = set(list(dict.fromkeys(clip.source for clip in ranked))[::2])
    return [clip for clip in clips if clip.source in first], [clip for clip in clips if clip.source not in first]
