"""Results as text, JSON and CSV."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from avel.data.sheets import write_rows
from avel.training.evaluation import Results, Score
from bgmsep.files import atomic

FORMAT_VERSION = 1


def lines(results: Results) -> Iterator[str]:
    """For each subset, a model to a row and an audio condition to a column."""
    runs = f"{results.seeds} seed(s), {results.supervision} supervision"
    yield f"Accuracy (%) on the {results.split} split: mean ± SEM over {runs}."
    yield "Gains are over the original audio, paired, with a 95% interval resampled by source video."
    yield from (f"Note: {note}" for note in results.notes)
    for subset, group in itertools.groupby(results.scores, lambda score: score.subset):
        scores = list(group)
        rows = [[f"{subset} ({scores[0].clips})", *dict.fromkeys(score.audio for score in scores)]]
        rows += [[model, *map(_cell, own)] for model, own in itertools.groupby(scores, lambda score: score.model)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield ""
        yield from ("    ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(score: Score) -> str:
    text = f"{score.accuracy:.1f}" + ("" if score.sem is None else f" ± {score.sem:.1f}")
    interval = "too few sources" if score.gain_low is None else f"{score.gain_low:+.1f}, {score.gain_high:+.1f}"
    return text if score.gain is None else f"{text}  {score.gain:+.1f} [{interval}]"


def write_json(path: Path, results: Results) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT_VERSION, **asdict(results)}, indent=1) + "\n", "utf-8")


def write_csv(path: Path, results: Results) -> None:
    rows = [{**asdict(score), "notes": "; ".join(results.notes)} for score in results.scores]
    write_rows(path, [{key: value for key, value in row.items() if key != "by_seed"} for row in rows])
