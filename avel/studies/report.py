"""What a study gives back: text to print, and files to write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from avel import figures, tables
from avel.data.sheets import write_rows
from avel.training.evaluation import Results


@dataclass(frozen=True)
class Report:
    name: str
    lines: list[str]
    record: dict[str, Any]  # the JSON; it has "notes"
    sheets: Mapping[str, Sequence[Mapping[str, Any]]]  # each CSV file's rows, by its stem
    draw: Callable[[Path], None]

    def write(self, folder: Path) -> list[str]:
        """Returns the files' names. Every row carries the notes; lists stay in the JSON."""
        tables.write_json(folder / "results.json", {"study": self.name, **self.record})
        notes = {"notes": "; ".join(self.record["notes"])}
        for stem, rows in self.sheets.items():
            cells = [{key: cell for key, cell in row.items() if not isinstance(cell, list)} | notes for row in rows]
            write_rows(folder / f"{stem}.csv", cells)
        self.draw(folder / "results.png")
        return ["results.json", *(f"{stem}.csv" for stem in self.sheets), "results.png"]


def comparison(name: str, results: Results) -> Report:
    """Models under several conditions, each beside the original."""
    rows, draw = tables.score_rows(results), partial(figures.draw_results, results=results)
    return Report(name, list(tables.lines(results)), asdict(results) | {"scores": rows}, {"results": rows}, draw)
