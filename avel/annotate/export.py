"""Turn a project's merged entries into 10 s clips, a CSV file in AVE-PM's columns, and an avel.toml."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from avel.annotate.entries import SHORTEST_EVENT_S, Entry, State
from avel.annotate.project import Project
from avel.annotate.video_file import is_silent, open_video
from avel.config import template
from avel.data.csv_files import write_rows
from avel.data.dataset import SECONDS, stable_hash
from avel.data.loading import divide_each_class
from bgmsep import BgmsepError, InputError, MediaError
from bgmsep.cli import printable
from bgmsep.media import VideoSource, without_folders
from bgmsep.support import DRAFT_PATTERN, Span, atomic, progress_bar, run_each

LEFT_OUT = "left-out.csv"
_VIDEOS_WORTH_A_PROCESS = 4
_FURTHEST_MOVE_S, _NUDGE_S = 1.0, 0.05  # to a key frame: for all of a video's clips, and then for each
_HASH_DIGITS = 10
_REVISION = 2  # of how clips are cut, so that a stopped export does not keep older ones
_CLIP_PATTERN = f"videos/*_{'[0-9a-f]' * _HASH_DIGITS}.mp4"
DISPUTED, UNUSABLE = "disputed", "unusable"


class _OutputError(BgmsepError):
    """A fault, such as a full disk, that every other video would meet too."""


class Source(NamedTuple):
    name: str
    file: Path
    fingerprint: str
    entry: Entry


class Cut(NamedTuple):
    name: str  # decided by what the clip holds, so a finished file can be trusted
    span: Span
    is_copy: bool


class Plan(NamedTuple):
    source: Source
    duration_s: float
    cuts: list[Cut]


Item = TypeVar("Item", Source, Plan)


@dataclass
class Report:
    rows: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[dict[str, str]] = field(default_factory=list)

    def leave_out(self, video: str, reason: str, detail: object = "") -> None:
        self.left_out.append({"video_id": video, "reason": reason, "detail": printable(detail)})


def windows(event: Span, duration_s: float, position: float = 0.5) -> list[Span]:
    """As in AVE-PM: enough whole clips to cover the event, or as many as the video holds, centred on the event.

    An event that fits in one clip lies `position` of the way through it, or a model could learn to look in the middle.
    """
    count = min(math.ceil(round(event[1] - event[0], 3) / SECONDS), max(int(duration_s + 0.05) // SECONDS, 1))
    room_s = count * SECONDS - (event[1] - event[0])
    lead_s = room_s * (position if count == 1 and room_s > 0 else 0.5)
    first_s = max(min(event[0] - lead_s, duration_s - count * SECONDS), 0)
    return [(first_s + n * SECONDS, min(first_s + (n + 1) * SECONDS, duration_s)) for n in range(count)]


def event_within(entry: Entry, span: Span) -> Span:
    """The event, counted from the clip's start."""
    return round(max(entry.onset_s, span[0]) - span[0], 3), round(min(entry.offset_s, span[1]) - span[0], 3)


def export(project: Project, output: Path, *, least_clips: int, jobs: int, settings: dict[str, Any]) -> Report:
    """The dataset grows in `output.unfinished`, where a second run carries on, and is renamed when it is whole."""
    output, report = output.resolve(), Report()
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is not empty; choose a new folder with -o")
    if not project.folder.is_single and output.is_relative_to(project.folder.root):
        raise InputError(f"{output} is among the videos, where its clips would be listed too; choose another with -o")
    unfinished = output.with_name(f"{output.name}.unfinished")
    project.follow_content(reread=project.folder)
    sources = list(_sources(project, report))
    plans = _common(_each(_plan, sources, jobs, "Reading", report), least_clips, report)
    plans = _common(_each(partial(_cut, unfinished / "videos"), plans, jobs, "Cutting", report), least_clips, report)
    if not plans:
        reasons = ", ".join(f"{n} {why}" for why, n in Counter(row["reason"] for row in report.left_out).items())
        example = "".join([f"; {row['detail']}" for row in report.left_out if row["reason"] == UNUSABLE][:1])
        raise InputError(f"no video gives a clip ({reasons}{example}); label more with `avel annotate`")
    report.rows = _rows(plans)
    wanted = {row["sample_id"] for row in report.rows}
    for file in [*unfinished.glob(_CLIP_PATTERN), *unfinished.rglob(DRAFT_PATTERN), unfinished / LEFT_OUT]:
        if file.stem not in wanted:  # from an earlier, stopped run
            file.unlink(missing_ok=True)
    write_rows(unfinished / "clips.csv", report.rows)
    if report.left_out:
        root = project.folder.root
        rows = [row | {"detail": without_folders(row["detail"], [root, unfinished])} for row in report.left_out]
        write_rows(unfinished / LEFT_OUT, sorted(rows, key=lambda row: (row["reason"], row["video_id"])))
    with atomic(unfinished / "avel.toml") as draft:
        draft.write_text(template(**settings), "utf-8")
    if output.exists():
        output.rmdir()
    unfinished.rename(output)
    return report


def _sources(project: Project, report: Report) -> Iterator[Source]:
    """The videos that have an agreed event. A class takes its commonest spelling."""
    labels = Counter(merged.label for _, merged in project.outcomes.values() if merged)
    spelling = {label.casefold(): label for label, _ in reversed(labels.most_common())}
    for name in [*project.folder.names, *([] if project.folder.is_single else project.lost())]:
        state, merged = project.outcome(name)
        if state == State.DISPUTED:
            report.leave_out(name, DISPUTED, "; ".join(map(_describe, project.entries(name).values())))
        elif project.is_replaced(name):
            report.leave_out(name, "replaced", "the file has changed since it was labelled; label it again")
        elif merged is None:
            report.leave_out(name, "skipped" if name in project.outcomes else "unlabelled")
        elif merged.verdict == "none":
            report.leave_out(name, "without an event")
        else:
            try:
                entry = merged._replace(label=spelling[merged.label.casefold()])
                yield Source(name, project.folder.file(name), project.fingerprints[name], entry)
            except MediaError as error:
                report.leave_out(name, UNUSABLE, error)


def _describe(entry: Entry) -> str:
    flags = ", BGM" * entry.has_music + ", irrelevant audio" * entry.audio_irrelevant
    event = f"{entry.label} {entry.onset_s:g} to {entry.offset_s:g} s{flags}"
    return f"{entry.annotator}: " + {"event": event, "none": "no event", "skip": "skipped"}[entry.verdict]


def _each(function: Callable[[Item], Plan], items: Sequence[Item], jobs: int, task: str, report: Report) -> list[Plan]:
    plans = []
    with progress_bar(len(items), "video", desc=task, leave=False) as bar:
        for item, result in run_each(function, items, jobs=min(jobs, len(items) // _VIDEOS_WORTH_A_PROCESS)):
            if not isinstance(result, BgmsepError):
                plans.append(result)
            elif isinstance(result, _OutputError):
                raise result
            else:
                report.leave_out((item.source if isinstance(item, Plan) else item).name, UNUSABLE, result)
            bar.update()
    return sorted(plans, key=lambda plan: plan.source.name)


def _plan(source: Source) -> Plan:
    video = open_video(source.file)
    cuts: list[Cut] = []
    if not source.entry.audio_irrelevant and is_silent(video):
        source = source._replace(entry=source.entry._replace(audio_irrelevant=True))
    position = 0.05 + 0.9 * stable_hash(source.fingerprint)[0] / 255
    event = source.entry.onset_s, source.entry.offset_s
    # An event that is just long enough stays so, though a nudge or the video's last frame takes a little off it.
    least_s = min(SHORTEST_EVENT_S, event[1] - event[0] - _NUDGE_S - 0.01) if source.entry.is_long_enough else math.inf
    for span in _on_key_frame(windows(event, video.duration_s, position), event, video):
        if (start_s := video.copyable_start(span[0], span[0] - _NUDGE_S, span[0] + _NUDGE_S)) is not None:
            span = start_s, min(start_s + SECONDS, video.duration_s)
        onset_s, offset_s = event_within(source.entry, span)
        if round(offset_s - onset_s, 3) >= least_s:
            stem = re.sub(r"\W+", "_", PurePosixPath(source.name).stem)[:40]
            content = repr((_REVISION, source.name, source.fingerprint, span))
            suffix = hashlib.sha256(content.encode()).hexdigest()[:_HASH_DIGITS]
            cuts.append(Cut(f"{stem}_{len(cuts) + 1}_{suffix}", span, start_s is not None))
    return Plan(source, video.duration_s, cuts)


def _on_key_frame(spans: list[Span], event: Span, video: VideoSource) -> list[Span]:
    """Move the clips together so that they can be copied, if they then still hold as much of the event."""
    first_s, last_s = spans[0][0], spans[-1][1]
    back_s = min(_FURTHEST_MOVE_S, max(last_s - event[1], 0))
    on_s = min(_FURTHEST_MOVE_S, max(event[0] - first_s, 0), video.duration_s - last_s)
    start_s = video.copyable_start(first_s, first_s - back_s, first_s + on_s)
    return spans if start_s is None else [(start + start_s - first_s, end + start_s - first_s) for start, end in spans]


def _common(plans: list[Plan], least_clips: int, report: Report) -> list[Plan]:
    """The plans that have clips, in classes with enough of them to train on."""
    counts: Counter[str] = Counter()
    for plan in plans:
        counts[plan.source.entry.label] += len(plan.cuts) * (not plan.source.entry.audio_irrelevant)
    kept = []
    for plan in plans:
        if not plan.cuts:
            report.leave_out(plan.source.name, f"with under {SHORTEST_EVENT_S:g} s of event in a clip")
        elif counts[label := plan.source.entry.label] < least_clips:
            report.leave_out(plan.source.name, "in a small class", f"{label} has {counts[label]} clip(s) to learn from")
        else:
            kept.append(plan)
    return kept


def _cut(folder: Path, plan: Plan) -> Plan:
    video = open_video(plan.source.file)
    missing = {file: cut for cut in plan.cuts if not (file := folder / f"{cut.name}.mp4").exists()}
    excerpts = video.excerpts([cut.span for cut in missing.values()])
    for (file, cut), samples in zip(missing.items(), excerpts, strict=False):
        try:
            (video.copy_clip if cut.is_copy else video.encode_clip)(file, cut.span, samples)
        except MediaError as error:
            if isinstance(error.__cause__, OSError):
                raise _OutputError(str(error)) from error
            raise
    return plan


def _rows(plans: list[Plan]) -> list[dict[str, Any]]:
    # Copies of a file count as one source. Irrelevant audio is divided apart, so what is trained on stays at 7:1:2.
    sources = sorted((plan.source for plan in plans), key=lambda source: not source.entry.audio_irrelevant)
    split_of = divide_each_class({s.fingerprint: (s.entry.label, s.entry.audio_irrelevant) for s in sources})
    rows = []
    for (name, _, fingerprint, entry), duration_s, cuts in plans:
        for cut in cuts:
            onset_s, offset_s = event_within(entry, cut.span)
            row = {
                "sample_id": cut.name,
                "video_id": name,
                "start": round(cut.span[0], 3),
                "end": round(cut.span[1], 3),
                "event_start": round(entry.onset_s, 3),
                "event_end": round(entry.offset_s, 3),
                "duration": round(duration_s, 3),
                "category": entry.label,
                "onset": onset_s,
                "offset": offset_s,
                "haveBGM": int(entry.has_music),
                "event_duration": round(offset_s - onset_s, 3),
                "label": entry.label,
                "audio_irrelevant": int(entry.audio_irrelevant),
                "split": split_of[fingerprint],
            }
            rows.append(row)
    return rows
