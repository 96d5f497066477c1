"""`bgmsep detect`."""

import csv
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import bgmsep
from bgmsep.cli import common
from bgmsep.cli.common import PATH, configure_stdout, print_above, printable
from bgmsep.support.progress import progress_bar


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option(
    "--format", type=click.Choice(["table", "csv", "json"]), default="table", help="How to print.  [default: table]"
)
@common.track_option
@common.prior_option
@common.device_option
@common.jobs_option
def detect(paths: tuple[Path, ...], format: str, track: int | None, jobs: int | None, **given: Any) -> int:
    """Say whether and where each file has music."""
    from bgmsep.batch.worker import run_with_separator
    from bgmsep.media import find_media
    from bgmsep.pipeline.detect_music import detect_with, only_detect
    from bgmsep.support.threads import usable_cores

    files = list(dict.fromkeys(file for path in paths for file in find_media(path)))
    if not files:
        raise bgmsep.MediaError(f"no audio or video was found in {', '.join(map(str, paths))}; check the path")
    rows, cores, options = (
        {},
        jobs or usable_cores(),
        bgmsep.Options(only_detect, device=given["device"], prior=given["prior"] or True),
    )
    work, threads = partial(detect_with, track=track), max(cores // len(files), 1)
    with progress_bar(len(files), "file", leave=False) as bar:
        for file, found in run_with_separator(work, files, options, jobs=cores, threads=threads):
            if isinstance(found, bgmsep.BgmsepError):
                print_above(bar, f"error: {found}" if str(file) in str(found) else f"error: {file}: {found}")
            else:
                rows[file] = {
                    "path": str(file),
                    "haveBGM": int(found.has_music),
                    "music_s": round(found.music_s, 2),
                    "duration_s": round(found.duration_s, 2),
                    "music_spans": [[round(time, 2) for time in span] for span in found.music_spans],
                }
            bar.update()
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[format](
        [rows[file] for file in files if file in rows]
    )
    return int(len(rows) < len(files))


def _spans(row: dict[str, Any]) -> str:
    return " ".join(f"{start:.1f}-{end:.1f}" for start, end in row["music_spans"])


def _print_table(rows: list[dict[str, Any]]) -> None:
    width = max((len(printable(row["path"])) for row in rows), default=0)
    click.echo(f"{'file':{width}}  music  seconds  where")
    for row in rows:
        verdict = "yes" if row["haveBGM"] else "no"
        click.echo(f"{printable(row['path']):{width}}  {verdict:5}  {row['duration_s']:7.1f}  {_spans(row)}".rstrip())


def _print_csv(rows: list[dict[str, Any]]) -> None:
    configure_stdout(encoding="utf-8")  # as --annotations reads it, whatever the console uses
    writer = csv.DictWriter(
        sys.stdout, ["path", "haveBGM", "music_s", "duration_s", "music_spans"], lineterminator="\n"
    )
    writer.writeheader()
    for row in rows:
        # "./" names the same file, and keeps a spreadsheet from running the name as a formula.
        prefix = "./" if row["path"].lstrip().startswith(tuple("=+-@")) else ""
        writer.writerow({**row, "path": prefix + printable(row["path"]), "music_spans": _spans(row)})


def _print_json(rows: list[dict[str, Any]]) -> None:
    click.echo("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]")
