"""Results as text."""

import itertools
from collections.abc import Iterator, Sequence

from avel.evaluation.scores import EVERY_CLIP, Results, Score
from avel.training.conditions import CEILING


def lines(results: Results) -> Iterator[str]:
    yield from preamble(results)
    for rows in blocks(results):
        yield from aligned(rows)


def preamble(results: Results) -> list[str]:
    return [
        heading(results.split, results.seeds, results.supervision),
        f"Gains are over the original {results.varied}, paired, with a 95% interval resampled by source video.",
        *noted(results.notes),
    ]


def blocks(results: Results) -> Iterator[list[list[str]]]:
    """For each subset, a model to a row and a condition to a column."""
    for subset, group in itertools.groupby(results.scores, lambda score: score.subset):
        scores = list(group)
        rows = [[f"{subset} ({scores[0].clips})", *dict.fromkeys(score.audio for score in scores)]]
        for model in dict.fromkeys(score.model for score in scores):
            own = [score for score in scores if score.model == model]
            rows.append([model, *map(_cell, own)])
            if any(score.paper for score in own):
                rows.append(["  the paper's", *(number(score.paper, ".2f") for score in own)])
            # A share of a gap that may be nothing would mislead.
            gap = next((s.gain for s in own if s.audio == CEILING and (s.gain_low or 0) > 0), None)
            if gap and subset == EVERY_CLIP:
                rows.append(["  of the way to the ceiling", *(f"{(score.gain or 0) / gap:z.0%}" for score in own)])
        yield rows


def heading(split: str, seeds: int, supervision: str) -> str:
    return f"Accuracy (%) on the {split} split: mean ± SEM over {seeds} seed(s), {supervision} supervision."


def noted(notes: Sequence[str]) -> list[str]:
    return [f"Note: {note}" for note in notes]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A blank line, then the rows in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", *("    ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]


def number(value: float | None, form: str = ".1f") -> str:
    return "" if value is None else format(value, form)


def with_sem(mean: float | None, sem: float | None, form: str = ".1f") -> str:
    return number(mean, form) + ("" if sem is None else f" ± {sem:{form.lstrip('+')}}")


def with_interval(gain: float | None, low: float | None, high: float | None) -> str:
    interval = "too few sources" if low is None else f"{low:+z.1f}, {high:+z.1f}"
    return "" if gain is None else f"{gain:+z.1f} [{interval}]"


def _cell(score: Score) -> str:
    gain = with_interval(score.gain, score.gain_low, score.gain_high)
    return f"{with_sem(score.accuracy, score.sem)}  {gain}".strip()
