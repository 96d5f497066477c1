"""`bgmsep clean` on many files: the job, its summary and its report."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from bgmsep.batch.folder_job import FolderJob
from bgmsep.batch.manifest import Manifest
from bgmsep.batch.plan import plan
from bgmsep.cli.common import print_above, printable
from bgmsep.cli.notes import NoteSummary
from bgmsep.errors import BgmsepError
from bgmsep.pipeline.job import annotate
from bgmsep.pipeline.options import Options
from bgmsep.support import Annotations, absolute, check_outputs, progress_bar
from bgmsep.support.findings import shared_tracks
from bgmsep.support.progress import step_bars

_TRACKS_LISTED, _FILES_LISTED = 20, 4


def clean_folder(
    paths: Sequence[Path],
    output: Path,
    options: Options,
    *,
    annotations: Annotations | None,
    plot: str | None,
    report: str | None,
    cores: int,
    scheduler: str | None,
    learn_tracks: bool,
) -> int:
    folder, began = absolute(output), time.monotonic()
    if plot:
        raise click.UsageError("with many files, --plot takes no name: each plot goes beside its output")
    if folder.is_file() or (not folder.exists() and folder.suffix.lower() in (".wav", ".mp3", ".mp4", ".flac")):
        raise click.UsageError(f"many files need an output folder, and {output} names a file")
    jobs = annotate(plan(paths, folder, options), annotations)
    page = None if report is None else Path(report or output / "report.html")
    if page and not _is_own_page(page):
        check_outputs([page], overwrite=options.overwrite)

    only_references = options.reference and not (options.bank or options.all_music)
    untouched = "matched no reference" if only_references else "had no music"
    untouched = "matched no track" if options.method == "cancel" else untouched
    tally, notes = Counter({"cleaned": 0, untouched: 0, "with other music left in": 0}), NoteSummary()
    with Manifest.held(folder) as manifest:
        folder_job = FolderJob(jobs, manifest, plot=plot is not None, roots=paths)
        if learn_tracks:
            with step_bars() as progress:
                folder_job.learn_tracks(jobs=cores, scheduler=scheduler, progress=progress)
        tally.update({"already done": len(jobs) - len(folder_job.pending), "failed": 0})
        with progress_bar(len(folder_job.pending), "file") as bar:
            for job, result in folder_job.run(jobs=cores, scheduler=scheduler):
                if isinstance(result, BgmsepError):
                    tally["failed"] += 1
                    print_above(bar, f"error: {result}")
                else:
                    tally["cleaned" if result.findings.music_spans else untouched] += 1
                    tally["with other music left in"] += bool(result.findings.other_music_spans)
                    tally["with notes in the manifest"] += bool(result.findings.notes)
                    notes.add(manifest.name_of(job.output), result.findings.notes)
                bar.update()
    tally["not in the annotations"] = sum(not annotations.rows_for(job.source) for job in jobs) if annotations else 0
    counts = ", ".join(f"{count} {name}" for name, count in tally.items() if count)
    click.echo(f"{len(jobs)} file{'s' * (len(jobs) > 1)} in {time.monotonic() - began:.1f} s: {counts}")
    for line in notes.lines():
        click.echo(printable(line))
    if learn_tracks:
        recorded = ((manifest.name_of(job.output), folder_job.recorded(job)) for job in jobs)
        for line in _shared_lines(
            shared_tracks((n, r.findings) for n, r in recorded if not isinstance(r, BgmsepError))
        ):
            click.echo(printable(line))
    if page:
        from bgmsep.report.page import Line, write_report

        results = ((manifest.name_of(job.output), job, folder_job.recorded(job)) for job in jobs)
        lines = [
            Line(name, job, error=str(done))
            if isinstance(done, BgmsepError)
            else Line(name, job, done.duration_s, done.findings)
            for name, job, done in results
        ]
        click.echo("writing the report", err=True)
        write_report(page, lines, cores)
    click.echo(printable(f"see {output / Manifest.NAME}" + (f" and {page}" if page else "")))
    return 1 if tally["failed"] else 0


def _shared_lines(files_by_track: dict[str, list[str]]) -> Iterator[str]:
    if not files_by_track:
        yield "no shared track was found, so each file was cleaned alone"
    for track, names in list(files_by_track.items())[:_TRACKS_LISTED]:
        more = f" and {len(names) - _FILES_LISTED} more" if len(names) > _FILES_LISTED else ""
        yield f"track {track}: cancelled in {', '.join(names[:_FILES_LISTED])}{more}"
    if len(files_by_track) > _TRACKS_LISTED:
        yield f"{len(files_by_track) - _TRACKS_LISTED} more shared tracks are in the manifest"


def _is_own_page(page: Path) -> bool:
    """A rerun refreshes its report."""
    if not page.is_file():
        return False
    with page.open("rb") as file:
        return b"<title>bgmsep report</title>" in file.read(1000)
