"""Plots of results and of predictions."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from avel.evaluation.scores import EVERY_CLIP, Results
from avel.evaluation.timeline import Event
from bgmsep.support import Sources, atomic


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def literal(text: str) -> str:
    """Keep a name from being read as mathematics."""
    return text.replace("$", r"\$")


def model_places(panel: Axes, models: Sequence[str], series: int) -> np.ndarray:
    """Put the models along the axis, and give each series' place beside each of them: (series, models)."""
    panel.set_xticks(range(len(models)), [model.upper() for model in models], parse_math=False)
    panel.set_xlim(-0.5, len(models) - 0.5)
    panel.grid(axis="y", alpha=0.3)
    return np.arange(len(models)) + 0.6 * ((np.arange(series)[:, None] + 0.5) / series - 0.5)


def draw_means(panel: Axes, places: np.ndarray, scores: Sequence[Any], colour: str) -> Any:
    """Here and below, `scores` have the fields of a `Score`."""
    means, sems = [s.accuracy for s in scores], [s.sem or 0 for s in scores]
    return panel.errorbar(places, means, sems, fmt="o", color=colour, capsize=4)


def draw_gains(panel: Axes, places: np.ndarray, scores: Sequence[Any], colour: str) -> None:
    gain, low, high = np.array([(s.gain, s.gain_low, s.gain_high) for s in scores], float).T
    panel.errorbar(places, gain, np.abs([gain - low, high - gain]), fmt="o", color=colour, capsize=4)
    panel.axhline(0, color="black", linewidth=0.8)


def draw_paper(panel: Axes, places: np.ndarray, scores: Sequence[Any]) -> Any:
    return panel.plot(places, [s.paper or np.nan for s in scores], "x", color="black")[0]


def draw_results(path: Path, results: Results) -> None:
    """Accuracy with its standard error, beside the gain with its interval."""
    scores = [score for score in results.scores if score.subset == EVERY_CLIP]
    models, audios = (list(dict.fromkeys(getattr(score, name) for score in scores)) for name in ("model", "audio"))
    figure = new_figure(10, 4.2)
    panels = figure.subplots(1, 1 + (len(audios) > 1), squeeze=False)[0]
    titles = "Accuracy (%), mean ± SEM", "Gain over original (points), 95% interval"
    for panel, title in zip(panels, titles, strict=False):
        places = model_places(panel, models, len(audios))
        panel.set_title(title)
    legend = {}
    for number, audio in enumerate(audios):
        own, colour = [score for score in scores if score.audio == audio], f"C{number}"
        legend[literal(audio)] = draw_means(panels[0], places[number], own, colour)
        if number:
            draw_gains(panels[1], places[number], own, colour)
    if any(score.paper for score in scores):
        legend["the paper's"] = draw_paper(panels[0], places.T.ravel(), scores)
    figure.legend(legend.values(), legend, loc="outside right center", frameon=False)
    figure.suptitle(f"{scores[0].clips} {results.split} clips, {results.seeds} seed(s)")
    save(figure, path, results.notes)


def draw_timeline(path: Path, events: Sequence[Event], duration_s: float, title: str, like: Sources = ()) -> None:
    labels = list(dict.fromkeys(event.label for event in events))
    figure = new_figure(10, 1.3 + 0.35 * max(len(labels), 1))
    panel = figure.subplots()
    for row, label in enumerate(labels):
        spans = [(event.start_s, event.end_s - event.start_s) for event in events if event.label == label]
        panel.broken_barh(spans, (row - 0.35, 0.7), color=f"C{row}")
    panel.set_yticks(range(len(labels)), labels, parse_math=False)
    panel.set(xlim=(0, duration_s), ylim=(max(len(labels), 1) - 0.5, -0.5), xlabel="Seconds")
    panel.set_title(title, parse_math=False)
    save(figure, path, like=like)


def save(figure: Figure, path: Path, notes: Sequence[str] = (), like: Sources = ()) -> None:
    """The notes go underneath, so that the figure never travels without them."""
    if lines := [line for note in notes for line in textwrap.wrap(note, round(15 * figure.get_figwidth()))]:
        figure.set_figheight(figure.get_figheight() + 0.14 * len(lines))
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=8, color="dimgrey", parse_math=False)
    with atomic(path, like) as draft:
        figure.savefig(draft, format="png")
