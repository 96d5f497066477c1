"""`bgmsep clean` on one file."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from bgmsep.cli.common import printable
from bgmsep.errors import InputError
from bgmsep.pipeline.clean_file import Cleaned, clean_job
from bgmsep.pipeline.job import Job, annotate
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.separator import Separator
from bgmsep.support import Annotations, atomic, check_outputs, progress_bar
from bgmsep.support.findings import Findings

_LONG_S = 60  # a file this long gets a progress bar


def clean_one(
    source: Path,
    output: Path | None,
    options: Options,
    *,
    annotations: Annotations | None,
    plot: str | None,
    report: str | None,
    cores: int,
) -> int:
    (job,) = annotate([Job.named(source, output, options)], annotations)
    image = None if plot is None else Path(plot or job.plot_output)
    page = None if report is None else Path(report or job.output.with_suffix(".html"))
    outputs = [*job.outputs, *filter(None, (image, page))]
    inputs = [source, *options.files, *([annotations.path] if annotations else [])]
    check_outputs(outputs, inputs, overwrite=options.overwrite)
    cleaned = run_job(job, cores)
    if image:
        from bgmsep.report.figure import draw

        with atomic(image, like=source) as draft:
            draft.write_bytes(draw(job, job.output, "png"))
    if page:
        from bgmsep.report.page import Line, write_report

        write_report(page, [Line(source.name, job, cleaned.duration_s, cleaned.findings)])
    click.echo(printable(f"{source}: {cleaned.findings}"))
    click.echo(printable(f"wrote {', '.join(map(str, outputs))}"))
    return 0


def run_job(job: Job, cores: int) -> Cleaned:
    """With a progress bar, if the file is long."""
    encoder_cores = 0 if job.output.suffix.lower() in (".wav", ".flac", ".aif", ".aiff") else 1  # lossy takes one
    separator = Separator(job.options, threads=max(cores - encoder_cores, 1))
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done_s: float, total_s: float) -> None:
            if total_s > _LONG_S and not bars:
                bars.append(stack.enter_context(progress_bar(round(total_s), "s", leave=False)))
            for bar in bars:
                bar.update(round(done_s) - bar.n)

        return clean_job(job, separator, advance, partial(check_heard, separator, job.source, "written"))


def check_heard(separator: Separator, source: Path, undone: str, found: Findings) -> None:
    """Fail if named songs were all that was to go, and none of them plays."""
    if separator.guide.only_references and separator.options.has_music is not False and not found.tracks:
        remedy = "give the very recording that plays, or pass --all-music to remove any music"
        remedy = remedy if separator.cancels_tracks else "use the method auto, which looks for references"
        raise InputError(f"no reference was heard in {source}, so nothing was {undone}; {remedy}")
