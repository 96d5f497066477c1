"""Write CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bgmsep.support import atomic


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """The first row's keys are the header."""
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({column: _as_text(cell) for column, cell in row.items()} for row in rows)


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
