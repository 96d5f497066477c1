"""One self-contained HTML page, with plots and A/B players."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import soundfile

from bgmsep.errors import BgmsepError
from bgmsep.media.folders import without_folders
from bgmsep.pipeline.job import Job
from bgmsep.report.comparison import RATE, side_by_side
from bgmsep.report.figure import draw
from bgmsep.support.files import atomic
from bgmsep.support.findings import Findings, shared_tracks
from bgmsep.support.processes import run_each
from bgmsep.support.threads import map_on_cores

TOP_PLAYABLE, OTHERS_PLAYABLE = 30, 10  # files with a plot and players; the table lists every file
EXCERPT_S = 30
_CARDS_A_PROCESS = 4  # fewer do not pay for its start


class Line(NamedTuple):
    name: str
    job: Job
    duration_s: float = 0.0
    findings: Findings | None = None
    error: str | None = None


def write_report(path: Path, lines: Sequence[Line], cores: int = 1) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("bgmsep.report", "."), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    lines = sorted(lines, key=lambda line: -line.findings.music_share if line.findings else 1)
    chosen = [(number, lines[number]) for number in _choose(lines)]
    cards = run_each(_card, chosen, jobs=min(cores, len(chosen) // _CARDS_A_PROCESS))
    # A card fails where the user has moved or edited its files.
    shown = {
        number: {"error": _without_paths(str(card), line)} if isinstance(card, BgmsepError) else card
        for (number, line), card in cards
    }
    lines = [line._replace(error=line.error and _without_paths(line.error, line)) for line in lines]
    shared = shared_tracks((line.name, line.findings) for line in lines if line.findings)
    rows = list(map(_row, lines))
    page = environment.get_template("page.html").generate(lines=lines, rows=rows, shown=shown, shared=shared)
    with (
        atomic(path, like=[line.job.source for line in lines]) as draft,
        draft.open("w", encoding="utf-8", errors="replace") as file,
    ):
        file.writelines(page)


def _without_paths(message: str, line: Line) -> str:
    return without_folders(message, [line.job.source.parent, line.job.output.parent])


def _row(line: Line) -> dict[str, Any]:
    """What the page's table sorts and filters."""
    if (found := line.findings) is None:
        return {"name": line.name, "result": line.error, "failed": True}
    return {
        "name": line.name,
        "share": found.music_share,
        "music": round(sum(end - start for start, end in found.music_spans), 3),
        "length": round(line.duration_s, 3),
        "result": str(found),
        "notes": len(found.notes),
    }


def _choose(ranked: Sequence[Line]) -> list[int]:
    """The files with the most music, and an even sample of the others that have any. All, if they are few."""
    playable = [number for number, line in enumerate(ranked) if line.findings and line.duration_s]
    top, others = playable[:TOP_PLAYABLE], playable[TOP_PLAYABLE:]
    if len(others) > OTHERS_PLAYABLE:
        others = [number for number in others if (found := ranked[number].findings) and found.music_spans]
    return top + [int(part[-1]) for part in np.array_split(others, OTHERS_PLAYABLE) if part.size]


def _card(numbered: tuple[int, Line]) -> dict[str, Any]:
    line = numbered[1]
    job, spans = line.job, line.findings.music_spans if line.findings else ()
    skip_s = max(0.0, min(spans[0][0] - job.options.start_s if spans else 0.0, line.duration_s - EXCERPT_S))
    pair = next(side_by_side(job, job.output, EXCERPT_S * RATE, skip_s))
    pair = pair if pair.shape[1] <= 2 else pair.mean(1, keepdims=True)
    pair = pair / max(1.0, float(np.abs(pair).max()))
    sounds = zip(("Before", "After", "Removed"), map_on_cores(_mp3, [*pair, pair[0] - pair[1]]), strict=True)
    return {
        "plot": _data_url("image/jpeg", draw(job, job.output, "jpeg", titled=False)),  # the page has the name
        "sounds": {name: _data_url("audio/mpeg", sound) for name, sound in sounds},
        "from_s": job.options.start_s + skip_s,
        "length_s": pair.shape[-1] / RATE,
    }


def _mp3(sound: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, sound.T.clip(-1, 1), RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.65)
    return file.getvalue()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
