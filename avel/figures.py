"""Pictures of results and of predictions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from avel.training.evaluation import EVERY_CLIP, Results
from avel.training.prediction import Event
from bgmsep.files import atomic


def draw_results(path: Path, results: Results) -> None:
    """Accuracy with its standard error, beside the gain with its interval."""
    scores = [score for score in results.scores if score.subset == EVERY_CLIP]
    models, audios = (list(dict.fromkeys(getattr(score, name) for score in scores)) for name in ("model", "audio"))
    figure = Figure(figsize=(10, 4.2), dpi=110, layout="constrained")
    panels = figure.subplots(1, 1 + (len(audios) > 1), squeeze=False)[0]
    for number, audio in enumerate(audios):
        own = [score for score in scores if score.audio == audio]
        places = np.arange(len(models)) + 0.5 * ((number + 0.5) / len(audios) - 0.5)
        style = {"fmt": "o", "color": f"C{number}", "capsize": 4}
        panels[0].errorbar(
            places, [s.accuracy for s in own], [s.sem or 0 for s in own], label=audio.replace("$", r"\$"), **style
        )
        if number:
            gain, low, high = np.array([(s.gain, s.gain_low, s.gain_high) for s in own], float).T
            panels[1].errorbar(places, gain, np.abs([gain - low, high - gain]), **style)
    for panel, title in zip(
        panels, ("Accuracy (%), mean ± SEM", "Gain over original (points), 95% interval"), strict=False
    ):
        panel.set(
            title=title,
            xticks=range(len(models)),
            xticklabels=[m.upper() for m in models],
            xlim=(-0.5, len(models) - 0.5),
        )
        panel.grid(axis="y", alpha=0.3)
    for panel in panels[1:]:
        panel.axhline(0, color="black", linewidth=0.8)
    figure.legend(loc="outside lower center", ncols=len(audios), frameon=False)
    figure.suptitle(
        "; ".join([f"{scores[0].clips} {results.split} clips, {results.seeds} seed(s)", *results.notes]),
        parse_math=False,
        wrap=True,
    )
    _save(figure, path)


def draw_timeline(path: Path, events: Sequence[Event], duration_s: float, title: str) -> None:
    labels = list(dict.fromkeys(event.label for event in events))
    figure = Figure(figsize=(10, 1.3 + 0.35 * max(len(labels), 1)), dpi=110, layout="constrained")
    panel = figure.subplots()
    for row, label in enumerate(labels):
        spans = [(event.start_s, event.end_s - event.start_s) for event in events if event.label == label]
        panel.broken_barh(spans, (row - 0.35, 0.7), color=f"C{row}")
    panel.set_yticks(range(len(labels)), labels, parse_math=False)
    panel.set(xlim=(0, duration_s), ylim=(max(len(labels), 1) - 0.5, -0.5), xlabel="Seconds")
    panel.set_title(title, parse_math=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as draft:
        figure.savefig(draft, format="png")
