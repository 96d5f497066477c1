"""Figures 2 and 3: event durations, aspect ratios, and the share of each class's clips with music."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from avel.data.dataset import SECONDS, Clip, Dataset
from avel.evaluation import figures, tables
from avel.evaluation.results import Report
from avel.studies import paper
from avel.studies.selection import Selection, frame_sizes

Rows = list[dict[str, Any]]

_RATIOS = ((9, 21), (1, 2), (9, 16), (2, 3), (3, 4), (4, 5), (1, 1), (5, 4), (4, 3), (3, 2), (16, 9), (2, 1), (21, 9))
_RATIO_SLACK = 0.03
_SUMMARY = {
    "clips": ("clips", ","),
    "classes": ("classes", ","),
    "smallest_class": ("clips in the smallest class", ","),
    "mean_event_s": ("mean event (s)", ".2f"),
    "background_percent": ("background seconds (%)", ".1f"),
    "music_percent": ("clips with music (%)", ".2f"),
    "class_mean_music_percent": ("the same, as a mean over classes", ".2f"),
    "portrait_9_16_percent": ("clips at 9:16 (%)", ".1f"),
}


def run(selection: Selection) -> Report:
    dataset, notes = selection.dataset, selection.notes
    clips, filmed = dataset.clips, [clip for clip in dataset.clips if clip.video]
    classes, aspects = by_class(dataset), count_aspects(frame_sizes(filmed, selection.config))
    overall, shares = _describe(clips), [row["music_percent"] for row in classes if row["music_percent"] is not None]
    summary = {
        "clips": len(clips),
        "classes": len(classes),
        "smallest_class": min(row["clips"] for row in classes),
        "mean_event_s": overall["mean_event_s"],
        "background_percent": 100 * float(np.mean(dataset.segment_labels(clips) == dataset.background)),
        "music_percent": overall["music_percent"],
        "class_mean_music_percent": float(np.mean(shares)) if shares else None,
        "portrait_9_16_percent": sum(row["percent"] for row in aspects if row["aspect"] == "9:16") if filmed else None,
    }
    if len(filmed) < len(clips):
        notes.append(f"aspect ratios need the videos, and {len(clips) - len(filmed):,} clips have none in data.videos")
    if unflagged := sum(clip.has_music is None for clip in clips):
        notes.append(f"{unflagged:,} clips have no haveBGM flag, and are left out of the shares with music")
    published = paper.STATISTICS if selection.published == "ave-pm" and not selection.is_subset else {}
    notes += filter(None, [paper.CREDITS.get(selection.published)])
    sheets = {"results": classes, "durations": count_durations(clips), "aspects": aspects}
    record = {"notes": notes, "summary": summary, "paper": published, "classes": classes}
    return Report(
        "statistics",
        _lines(summary, published, classes, notes + [paper.STATISTICS_NOTE] * bool(published)),
        record | {"durations": sheets["durations"], "aspects": aspects},
        {name: rows for name, rows in sheets.items() if rows},
        partial(_draw, f"{selection.name}: {selection.size}", summary, sheets, notes),
    )


def by_class(dataset: Dataset) -> Rows:
    """Those with most music first."""
    members = {name: [c for c in dataset.clips if c.label == label] for label, name in enumerate(dataset.classes)}
    rows = [{"class": name, **_describe(clips)} for name, clips in members.items() if clips]
    return sorted(rows, key=lambda row: -(row["music_percent"] or 0))


def count_durations(clips: Sequence[Clip]) -> Rows:
    """A row counts the events longer than `above_s`, up to and including `up_to_s`."""
    counts = Counter(int(np.ceil(length)) for length in _lengths_s(clips))
    return [{"above_s": n - 1, "up_to_s": n, "clips": counts[n]} for n in range(1, max([SECONDS, *counts]) + 1)]


def count_aspects(sizes: Sequence[tuple[int, int]]) -> Rows:
    """Width to height, narrowest first."""
    names = [*(f"{width}:{height}" for width, height in _RATIOS), "other"]
    known, counts = np.log([width / height for width, height in _RATIOS]), Counter[str]()
    for width, height in sizes:
        distances = np.abs(known - np.log(width / height))
        counts[names[distances.argmin() if distances.min() <= _RATIO_SLACK else -1]] += 1
    return [{"aspect": n, "clips": counts[n], "percent": 100 * counts[n] / len(sizes)} for n in names if counts[n]]


def _lengths_s(clips: Sequence[Clip]) -> list[float]:
    return [round(clip.event[1] - clip.event[0], 6) for clip in clips if clip.event]


def _describe(clips: Sequence[Clip]) -> dict[str, Any]:
    lengths, flags = _lengths_s(clips), Counter(clip.has_music for clip in clips)
    flagged = flags[True] + flags[False]
    return {
        "clips": len(clips),
        "mean_event_s": float(np.mean(lengths)) if lengths else None,
        "with_music": flags[True],
        "without_music": flags[False],
        "music_percent": 100 * flags[True] / flagged if flagged else None,
    }


def _lines(summary: dict[str, Any], published: dict[str, float], classes: Rows, notes: list[str]) -> list[str]:
    each = [["class", "clips", "mean event (s)", "with music (%)"]]
    each += [
        [row["class"], str(row["clips"]), tables.number(row["mean_event_s"]), tables.number(row["music_percent"])]
        for row in classes
    ]
    whole = [["", "these labels", "the paper's" * bool(published)]]
    whole += [
        [title, tables.number(summary[key], form) or "unknown", tables.number(published.get(key), form)]
        for key, (title, form) in _SUMMARY.items()
    ]
    return [*tables.aligned(each)[1:], *tables.aligned(whole), "", *tables.noted(notes)]


def _draw(title: str, summary: dict[str, Any], sheets: dict[str, Rows], notes: list[str], path: Path) -> None:
    """Panels that the labels cannot fill are left out."""
    classes, durations, aspects = sheets.values()
    has_flags = summary["music_percent"] is not None
    figure = figures.new_figure(max(9, 0.15 * len(classes)), 8.5 if has_flags else 3.6)
    layout: Any = [["durations", "aspects" if aspects else "durations"], ["music", "music"]]
    panels = figure.subplot_mosaic(layout[: 1 + has_flags], height_ratios=[2, 3][: 1 + has_flags])
    _bars(panels["durations"], [f"{row['above_s']}–{row['up_to_s']}" for row in durations], durations)
    panels["durations"].set_title(f"Event duration (s): mean {tables.number(summary['mean_event_s'], '.2f')}")
    if aspects:
        _bars(panels["aspects"], [row["aspect"] for row in aspects], aspects)
        panels["aspects"].set_title("Aspect ratio (width:height)")
    if has_flags:
        _draw_music(panels["music"], classes, summary["music_percent"])
    figure.suptitle(title, parse_math=False)
    figures.save(figure, path, notes)


def _bars(panel: Axes, names: list[str], rows: Rows) -> None:
    panel.bar_label(panel.bar(names, [row["clips"] for row in rows]), fmt="{:,.0f}", fontsize=8)
    middle, half = (len(names) - 1) / 2, max(len(names), 5) / 2
    panel.set(ylabel="Clips", xlim=(middle - half, middle + half), ymargin=0.12)
    panel.tick_params("x", labelsize=9)


def _draw_music(panel: Axes, classes: Rows, overall: float) -> None:
    places, with_music = range(len(classes)), [row["with_music"] for row in classes]
    panel.bar(places, with_music, color="C1", label="with music")
    panel.bar(places, [row["without_music"] for row in classes], bottom=with_music, color="C0", label="without")
    names = [row["class"] if len(row["class"]) <= 32 else row["class"][:31] + "…" for row in classes]
    panel.set_xticks(places, names, rotation=90, fontsize=8, parse_math=False)
    panel.set(ylabel="Clips", xlim=(-0.7, len(classes) - 0.3), title=f"Music by class: {overall:.1f}% of all clips")
    panel.set_ylim(0, 1.2 * max(row["clips"] for row in classes))
    shares = panel.twinx()
    shares.plot(places, [row["music_percent"] for row in classes], "k.", label="share with music")
    shares.set(ylabel="With music (%)", ylim=(0, 120), yticks=range(0, 101, 20))
    panel.legend(handles=[*panel.containers, *shares.lines], loc="upper right", ncols=3, frameon=False)
