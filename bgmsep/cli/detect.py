"""`bgmsep detect`."""

import csv
import json
import sys
import unicodedata
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import bgmsep
from bgmsep.cli import common
from bgmsep.cli.common import PATH, configure_stdout, is_pipe, print_above, printable
from bgmsep.support.progress import progress_bar

if TYPE_CHECKING:
    from bgmsep.pipeline.detect_music import Detection

_CSV_COLUMNS = ["path", "haveBGM", "music_s", "duration_s", "music_spans", "music_score", "music_level_db"]
_SPAN_COLUMNS = {"span_scores": "music_score", "span_levels_db": "music_level_db"}


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option(
    "--format", type=click.Choice(["table", "csv", "json"]), default="table", help="How to print.  [default: table]"
)
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Count as music what scores at least this, from 0 to 1.  [default: what clean would remove]",
)
@common.track_option
@common.prior_option
@common.device_option
@common.jobs_option
def detect(
    paths: tuple[Path, ...], format: str, threshold: float | None, track: int | None, jobs: int | None, **given: Any
) -> int:
    """Say whether and where each file, or standard input (-), has music, how likely that is, and how loud."""
    from bgmsep.batch.worker import file_duration_s, run_with_separator
    from bgmsep.cli.clean_pipe import as_file
    from bgmsep.media import find_media
    from bgmsep.models.prior import Prior
    from bgmsep.pipeline.detect_music import check_threshold, detect_with, only_detect
    from bgmsep.support.threads import usable_cores

    check_threshold(threshold)
    names = dict.fromkeys(file for path in paths for file in ([path] if is_pipe(path) else find_media(path)))
    hold = click.get_current_context().with_resource
    name_of = {hold(as_file(name, track)) if is_pipe(name) else name: name for name in names}
    files = list(name_of)
    if not files:
        raise bgmsep.MediaError(f"no audio or video was found in {', '.join(map(str, paths))}; check the path")
    rows, cores, options = (
        {},
        jobs or usable_cores(),
        bgmsep.Options(only_detect, device=given["device"], prior=given["prior"] or True),
    )
    if given["prior"] and (prior := Prior.chosen(given["prior"])) and not prior.calibration:
        click.echo(printable(f"note: {given['prior']} has no calibration, so scores and levels are rough"), err=True)
    work, threads = partial(detect_with, track=track, threshold=threshold), max(cores // len(files), 1)
    with progress_bar(len(files), "file", leave=False) as bar:
        durations_s = map(file_duration_s, files)
        for file, found in run_with_separator(
            work, files, options, jobs=cores, threads=threads, durations_s=durations_s
        ):
            if isinstance(found, bgmsep.BgmsepError):
                message = str(found) if str(file) in str(found) else f"{file}: {found}"
                print_above(bar, f"error: {message.replace(str(file), str(name_of[file]))}")
            else:
                rows[file] = _row(name_of[file], found)
            bar.update()
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[format](
        [rows[file] for file in files if file in rows]
    )
    return int(len(rows) < len(files))


def _row(file: Path, found: "Detection") -> dict[str, Any]:
    spans = [span._replace(start_s=round(span.start_s, 2), end_s=round(span.end_s, 2)) for span in found.spans]
    return {
        "path": str(file),
        "haveBGM": int(found.has_music),
        "music_s": round(found.music_s, 2),
        "duration_s": round(found.duration_s, 2),
        "music_spans": [span[:2] for span in spans],
        "music_score": found.music_score,
        "music_level_db": found.music_level_db,
        "spans": [span._asdict() for span in spans],
    }


def _times(span: dict[str, float]) -> str:
    return f"{span['start_s']:.1f}-{span['end_s']:.1f}"


def _columns(text: str) -> int:
    """Its width in a terminal, where Chinese characters take two columns and accents none."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def _print_table(rows: list[dict[str, Any]]) -> None:
    names = ["file", *(printable(row["path"]) for row in rows)]
    lines = ["music  score  level (dB)  music (s)  length (s)  where (score, level)"]
    for row in rows:
        spans = (f"{_times(s)} ({s['music_score']:.3f}, {s['music_level_db']:z.0f} dB)" for s in row["spans"])
        lines.append(
            f"{'yes' if row['haveBGM'] else 'no':5}  {row['music_score']:5.3f}  {row['music_level_db']:z10.0f}  "
            f"{row['music_s']:9.1f}  {row['duration_s']:10.1f}  {'  '.join(spans)}"
        )
    width = max(map(_columns, names))
    for name, line in zip(names, lines, strict=True):
        click.echo(f"{name}{' ' * (width - _columns(name))}  {line}".rstrip())


def _print_csv(rows: list[dict[str, Any]]) -> None:
    configure_stdout(encoding="utf-8")  # as --annotations reads it, whatever the console uses
    writer = csv.DictWriter(sys.stdout, [*_CSV_COLUMNS, *_SPAN_COLUMNS], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        # "./" names the same file, and keeps a spreadsheet from running the name as a formula.
        prefix = "./" if row["path"].lstrip().startswith(tuple("=+-@")) else ""
        cells = {"path": prefix + printable(row["path"]), "music_spans": " ".join(map(_times, row["spans"]))}
        # In brackets, or a spreadsheet would subtract one negative level from another.
        lists = {column: json.dumps([span[key] for span in row["spans"]]) for column, key in _SPAN_COLUMNS.items()}
        writer.writerow(row | cells | lists)


def _print_json(rows: list[dict[str, Any]]) -> None:
    click.echo("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]")
