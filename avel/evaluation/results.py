"""What an evaluation or a study gives back: text to print, and files to write."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from avel.data.csv_files import write_rows
from avel.evaluation import figures, latex, tables
from avel.evaluation.scores import Results
from bgmsep.support import atomic

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Report:
    name: str
    lines: list[str]
    record: dict[str, Any]  # the JSON; it has "notes"
    sheets: Mapping[str, Sequence[Mapping[str, Any]]]  # each CSV file's rows, by its stem
    draw: Callable[[Path], None]
    tex: str = ""  # the table in LaTeX

    def write(self, folder: Path) -> list[str]:
        """Returns the files' names. Every row carries the notes; lists stay in the JSON."""
        write_json(folder / "results.json", {"study": self.name, **self.record})
        notes = {"notes": "; ".join(self.record["notes"])}
        for stem, rows in self.sheets.items():
            cells = [{key: cell for key, cell in row.items() if not isinstance(cell, list)} | notes for row in rows]
            write_rows(folder / f"{stem}.csv", cells)
        if self.tex:
            with atomic(folder / "results.tex") as draft:
                draft.write_text(self.tex, "utf-8", errors="replace")
        self.draw(folder / "results.png")
        return [
            "results.json",
            *(f"{stem}.csv" for stem in self.sheets),
            *["results.tex"] * bool(self.tex),
            "results.png",
        ]


def comparison(name: str, results: Results) -> Report:
    """Models under several conditions, each beside the original."""
    names, draw = {"audio": results.varied}, partial(figures.draw_results, results=results)
    rows = [{names.get(key, key): value for key, value in asdict(score).items()} for score in results.scores]
    tex = latex.table(tables.preamble(results), list(tables.blocks(results)))
    return Report(name, list(tables.lines(results)), asdict(results) | {"scores": rows}, {"results": rows}, draw, tex)


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **record}, indent=1, allow_nan=False)
    with atomic(path) as draft:
        draft.write_text(text + "\n", "utf-8", newline="\n")
