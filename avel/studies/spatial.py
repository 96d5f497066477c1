"""Figure 4: where in the frame the objects are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from avel.data.dataset import Clip, stable_hash
from avel.evaluation import figures, tables
from avel.evaluation.results import Report
from avel.studies import paper
from avel.studies.object_detector import Boxes, Detector
from avel.studies.selection import Selection, frame_sizes
from bgmsep import InputError

GRID = 100
_CELLS = (np.arange(GRID) + 0.5) / GRID
_COLUMNS = {
    "frames_with_objects": "frames with objects",
    "cover": "frame covered",
    "centre_x": "centre, from the left",
    "centre_y": "centre, from the top",
    "spread_x": "deviation across",
    "spread_y": "deviation down",
    "lower_half": "cover in the lower half",
    "in_centre_crop": "cover in the centre crop",
}


class Sample(NamedTuple):
    image: np.ndarray  # (height, width, 3)
    boxes: Boxes
    video: Path


@dataclass(frozen=True)
class Survey:
    name: str
    clips: int
    frames: int
    aspect: float  # the median width over height
    heat: np.ndarray  # (GRID, GRID): the share of frames in which each place is inside a box
    measures: dict[str, float | None]  # in percent
    samples: list[Sample]


def run(
    selections: Sequence[Selection],
    detector: Detector,
    *,
    most_clips: int | None,
    threshold: float,
    objects: Sequence[str],
    samples: int,
) -> Report:
    wanted, surveys = detector.ids_of(objects), []
    for selection, clips in [(selection, _chosen(selection, most_clips)) for selection in selections]:
        aspects = [width / height for width, height in frame_sizes(clips, selection.config)]
        found = [
            boxes.where((boxes.scores >= threshold) & np.isin(boxes.labels, wanted))
            for boxes in detector.boxes(clips, selection.config.work)
        ]
        heat, measures = measure(found, aspects, detector.frames)
        shown = [(clip, boxes) for clip, boxes in zip(clips, found, strict=True) if len(boxes.frames)][:samples]
        size = len(clips), len(clips) * detector.frames
        examples = [_sample(detector, clip, boxes) for clip, boxes in shown]
        surveys.append(Survey(selection.name, *size, float(np.median(aspects)), heat, measures, examples))
    kinds = " or ".join(objects) or "any kind of object"
    notes = [
        *dict.fromkeys(note for selection in selections for note in selection.notes),
        f"boxes are {detector.name}'s, for {kinds}, with a score of {threshold:g} or more",
        *[paper.FIGURE_4_NOTE] * any(selection.published for selection in selections),
    ]
    rows: list[dict[str, Any]] = [
        {"dataset": s.name, "clips": s.clips, "frames": s.frames, "aspect": s.aspect, **s.measures}
        | {"heat": s.heat.round(4).tolist()}
        for s in surveys
    ]
    settings = {"detector": detector.name, "size": detector.size, "threshold": threshold, "objects": list(objects)}
    record = {**settings, "notes": notes, "datasets": rows}
    draw = partial(_draw, surveys, detector.names, notes)
    return Report("spatial", _lines(surveys, notes), record, {"results": rows}, draw)


def measure(found: Sequence[Boxes], aspects: Sequence[float], frames: int) -> tuple[np.ndarray, dict[str, Any]]:
    """The heat map of these clips, each of `frames` frames, and what sums it up."""
    heat, cropped = np.zeros((GRID, GRID)), 0.0
    for boxes, aspect in zip(found, aspects, strict=True):
        masks = np.zeros((frames, GRID, GRID), bool)
        for frame, corners in zip(boxes.frames, boxes.corners, strict=True):
            masks[frame] |= _inside(*corners)
        heat += masks.sum(0)
        cropped += masks[:, _inside(*centre_crop(aspect))].sum()
    total, count = heat.sum(), frames * len(found)
    shares = {"frames_with_objects": sum(len(set(b.frames)) for b in found) / count, "cover": heat.mean() / count}
    if total:
        for axis, profile in (("x", heat.sum(0) / total), ("y", heat.sum(1) / total)):
            shares[f"centre_{axis}"] = centre = profile @ _CELLS
            shares[f"spread_{axis}"] = np.sqrt(profile @ (_CELLS - centre) ** 2)
        shares |= {"lower_half": heat[GRID // 2 :].sum() / total, "in_centre_crop": cropped / total}
    return heat / count, {key: 100 * float(shares[key]) if key in shares else None for key in _COLUMNS}


def centre_crop(aspect: float) -> tuple[float, float, float, float]:
    """The corners of the square that the `shorter-centre` recipe keeps."""
    left, top = (1 - min(1 / aspect, 1)) / 2, (1 - min(aspect, 1)) / 2
    return left, top, 1 - left, 1 - top


def _inside(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.outer(np.digitize(_CELLS, (top, bottom)) == 1, np.digitize(_CELLS, (left, right)) == 1)


def _chosen(selection: Selection, most: int | None) -> list[Clip]:
    """Drawn at random but in a fixed order, so a larger number reuses a smaller one's boxes."""
    clips = sorted(selection.dataset.clips, key=lambda clip: stable_hash(clip.name))[:most]
    if lacking := [clip.name for clip in clips if not clip.video]:
        raise InputError(
            f"{len(lacking)} clip(s), such as {lacking[0]!r}, have no video in {selection.config.data.videos}; "
            "add them, or choose clips with --subset"
        )
    return clips


def _sample(detector: Detector, clip: Clip, boxes: Boxes) -> Sample:
    frame = boxes.frames[len(boxes.frames) // 2]
    image = detector.read(clip)[frame]
    return Sample(image, boxes.where(boxes.frames == frame), Path(str(clip.video)))


def _lines(surveys: list[Survey], notes: list[str]) -> list[str]:
    rows = [
        ["", *(survey.name for survey in surveys)],
        ["clips", *(str(survey.clips) for survey in surveys)],
        ["frames", *(str(survey.frames) for survey in surveys)],
        *([f"{title} (%)", *(tables.number(s.measures[key]) for s in surveys)] for key, title in _COLUMNS.items()),
    ]
    return ["Where detected objects lie in the frame, during events.", *tables.noted(notes), *tables.aligned(rows)]


def _draw(surveys: list[Survey], names: dict[int, str], notes: list[str], path: Path) -> None:
    """With samples, a row for each dataset; without, the heat maps side by side."""
    columns = 1 + max(len(survey.samples) for survey in surveys)
    if columns == 1:
        figure = figures.new_figure(max(3.2 * sum(s.aspect + 0.2 for s in surveys) + 1.2, 6), 3.8)
        maps = figure.subplots(1, len(surveys), squeeze=False, width_ratios=[s.aspect for s in surveys])[0]
    else:
        heights = [min(3 / survey.aspect, 3.6) + 0.9 for survey in surveys]
        width = max(min(3.6 * survey.aspect, 3) for survey in surveys)
        figure = figures.new_figure(max(width * columns + 1.2, 6), sum(heights))
        grid = figure.subplots(len(surveys), columns, squeeze=False, height_ratios=heights)
        maps = grid[:, 0]
        for survey, panels in zip(surveys, grid[:, 1:], strict=True):
            for panel in panels:
                panel.set_axis_off()
            for panel, sample in zip(panels, survey.samples, strict=False):
                _draw_sample(panel, sample, names)
    hottest = max(100 * survey.heat.max() for survey in surveys) or 1
    for panel, survey in zip(maps, surveys, strict=True):
        image = panel.imshow(100 * survey.heat, "inferno", vmin=0, vmax=hottest, extent=(0, 1, 1, 0))
        _outline(panel, centre_crop(survey.aspect), color="white", linestyle="--")
        panel.set(aspect=1 / survey.aspect, xticks=[], yticks=[])
        panel.set_title(f"{survey.name}\n{survey.frames:,} frames", parse_math=False)
    figure.colorbar(image, ax=figure.axes, aspect=30, panchor=False, label="Frames with an object here (%)")
    shown = [sample.video for survey in surveys for sample in survey.samples]
    figures.save(figure, path, ["the dashed square is the centre crop", *notes], like=shown)


def _draw_sample(panel: Axes, sample: Sample, names: dict[int, str]) -> None:
    height, width = sample.image.shape[:2]
    panel.imshow(sample.image, extent=(0, 1, 1, 0), aspect=height / width)
    tag = {"facecolor": "lime", "pad": 1, "linewidth": 0}
    for label, corners in zip(sample.boxes.labels, sample.boxes.corners, strict=True):
        _outline(panel, corners, color="lime")
        left, top = corners[:2]
        side = "bottom" if top > 0.1 else "top"  # above the box where there is room
        text = panel.text(left, top, names[label], va=side, fontsize=7, bbox=tag, parse_math=False, clip_on=True)
        text.set_in_layout(False)


def _outline(panel: Axes, corners: Sequence[float], **style: Any) -> None:
    left, top, right, bottom = corners
    panel.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, **style))
