"""Table 2 and the supplement's Table 1: train on landscape or on portrait clips, and test on both."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from avel.config import Config
from avel.evaluation import figures, latex, tables
from avel.evaluation.results import Report
from avel.evaluation.scores import mean_and_sem, paired_gain
from avel.studies import paper
from avel.studies.matching import MODES, Matched
from avel.training.conditions import ORIGINAL, prepare
from avel.training.experiment import Experiment
from bgmsep import InputError

_MEANINGS = (
    "The drop is from the same model's accuracy on its own mode, and the average is over both modes.",
    "The gain is over the model trained on the test clips' mode, paired, with a 95% interval by source video.",
)


@dataclass(frozen=True)
class Crossing:
    """In percent, or percentage points."""

    model: str
    train: str
    test: str
    clips: int
    accuracy: float
    sem: float | None
    by_seed: list[float]
    average: float  # over both test sets
    drop: float | None = None  # the paper's: from the same model on its own mode's test set
    drop_sem: float | None = None
    gain: float | None = None  # on the same test clips, over the model trained on their mode
    gain_low: float | None = None
    gain_high: float | None = None
    paper: float | None = None
    paper_mean: float | None = None  # the supplement's, over five seeds
    paper_sem: float | None = None


def run(matched: Matched, *, split: str, say: Callable[[str], object]) -> Report:
    landscape, portrait = matched.sides.values()
    _check_alike(landscape.config, portrait.config)
    training, recipe = portrait.config.training, portrait.config.encoders.recipe
    notes = [*matched.notes, f"frames are made square by the {recipe} recipe"]
    experiments = {mode: Experiment(side.config, side.dataset) for mode, side in matched.sides.items()}
    sounds = {mode: prepare(ORIGINAL, side.dataset, side.config) for mode, side in matched.sides.items()}
    sources = {mode: [clip.source for clip in side.dataset.split(split)] for mode, side in matched.sides.items()}
    crossings: list[Crossing] = []
    for model in training.models:
        accuracy = {}
        for train, test in paper.CROSSINGS:
            examples = experiments[test].examples(model, sounds[test], split)
            accuracy[train, test] = experiments[train].accuracy(model, sounds[train], split, examples)
            say(f"{model} from {train} to {test}: {accuracy[train, test].mean():.1f}%")
        crossings += score(model, accuracy, sources)
    if (landscape.published, portrait.published) == ("ave", "ave-pm"):
        crossings = list(map(_with_paper, crossings))
        notes = [*notes, paper.differences("Table 2 and supplement's Table 1, on S-LM and S-PM", portrait, split)]
    rows, cells = list(map(asdict, crossings)), _cells(crossings)
    preamble = [tables.heading(split, training.seeds, training.supervision), *_MEANINGS, *tables.noted(notes)]
    return Report(
        "cross-mode",
        [*preamble, *tables.aligned(cells), *matched.lines()],
        {
            "split": split,
            "seeds": training.seeds,
            "supervision": training.supervision,
            "notes": notes,
            "scores": rows,
            "classes": matched.counts(),
        },
        {"results": rows, "classes": matched.counts()},
        partial(_draw, crossings, f"{crossings[0].clips} {split} clips of each mode, {training.seeds} seed(s)", notes),
        latex.table(preamble, [cells]),
    )


def score(model: str, accuracy: dict[tuple[str, str], np.ndarray], sources: dict[str, list[str]]) -> Iterator[Crossing]:
    """`accuracy` is (seeds, clips) for each mode trained on and tested on."""
    for (train, test), own in accuracy.items():
        average = float(np.mean([accuracy[train, mode].mean() for mode in MODES]))
        crossing = Crossing(model, train, test, own.shape[1], *mean_and_sem(own), own.mean(1).tolist(), average)
        if train != test:
            drop, drop_sem = mean_and_sem(own - accuracy[train, train].mean(1, keepdims=True))
            gain, low, high = paired_gain(own, accuracy[test, test], sources[test])
            crossing = replace(crossing, drop=drop, drop_sem=drop_sem, gain=gain, gain_low=low, gain_high=high)
        yield crossing


def _check_alike(first: Config, second: Config) -> None:
    """Only the clips may differ, or the comparison would measure something else."""
    if first.data.features or second.data.features:
        raise InputError("both modes need the same encoders; unset data.features and give the videos")
    ours, theirs = _settings(first), _settings(second)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            raise InputError(f"{key} differs between {first.path} and {second.path}; make them agree")


def _settings(config: Config) -> dict[str, object]:
    sections = {"encoders": asdict(config.encoders), "training": asdict(config.training)}
    sections |= {f"models.{name}": config.models.get(name, {}) for name in config.training.models}
    return {
        f"{section}.{key}": os.path.realpath(value) if key.endswith("weights") and value else value
        for section, table in sections.items()
        for key, value in table.items()
    }


def _with_paper(crossing: Crossing) -> Crossing:
    key = crossing.model, (crossing.train, crossing.test)
    mean, sem = paper.SUPPLEMENT_TABLE_1.get(key, (None, None))
    return replace(crossing, paper=paper.TABLE_2.get(key), paper_mean=mean, paper_sem=sem)


def _cells(crossings: list[Crossing]) -> list[list[str]]:
    rows = [["model", "train", "test", "accuracy", "drop", "average", "gain", "paper's Table 2", "its supplement"]]
    for c in crossings:
        ours = [tables.with_sem(c.accuracy, c.sem), tables.with_sem(c.drop, c.drop_sem, "+z.1f")]
        ours += [f"{c.average:.1f}" * (c.train != c.test), tables.with_interval(c.gain, c.gain_low, c.gain_high)]
        published = [tables.number(c.paper, ".2f"), tables.with_sem(c.paper_mean, c.paper_sem, ".2f")]
        rows.append([c.model, c.train, c.test, *ours, *published])
    return rows if any(c.paper for c in crossings) else [row[:-2] for row in rows]


def _draw(crossings: list[Crossing], title: str, notes: list[str], path: Path) -> None:
    figure, models = figures.new_figure(11, 4), list(dict.fromkeys(c.model for c in crossings))
    panels, legend = figure.subplots(1, 3), {}
    panels[1].sharey(panels[0])
    for panel in panels:
        places = figures.model_places(panel, models, len(MODES))
    for panel, test in zip(panels, MODES, strict=False):
        panel.set_title(f"Tested on {test}")
        for number, train in enumerate(MODES):
            own, colour = [c for c in crossings if (c.train, c.test) == (train, test)], f"C{number}"
            legend[f"trained on {train}"] = figures.draw_means(panel, places[number], own, colour)
            if train != test:
                figures.draw_gains(panels[2], places[number], own, colour)
            if any(c.paper for c in own):
                legend["the paper's Table 2"] = figures.draw_paper(panel, places[number], own)
    panels[0].set_ylabel("Accuracy (%), mean ± SEM")
    panels[2].set(title="Gain from training on\nthe other mode instead", ylabel="Points, 95% interval")
    figure.legend([legend[name] for name in sorted(legend)], sorted(legend), loc="outside right center", frameon=False)
    figure.suptitle(title)
    figures.save(figure, path, notes)
