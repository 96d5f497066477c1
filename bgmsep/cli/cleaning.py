"""`bgmsep clean`: running it on one file or many, and saying what happened."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bgmsep.batch.plan import annotated, plan, require_match
from bgmsep.batch.worker import Settings, plot_name
from bgmsep.cli.common import print_above, printable
from bgmsep.cli.notes import NoteSummary
from bgmsep.errors import BgmsepError
from bgmsep.media.containers import Target
from bgmsep.models.registry import SHIPPED
from bgmsep.pipeline.clean_file import Job, clean, name_outputs
from bgmsep.support.annotations import Annotations
from bgmsep.support.files import absolute, atomic, check_outputs
from bgmsep.support.findings import Findings, Span
from bgmsep.support.progress import progress_bar
from bgmsep.support.threads import usable_cores

if TYPE_CHECKING:
    from bgmsep.batch.manifest import Manifest

_LONG_S = 60  # a file this long gets a progress bar


@dataclass(frozen=True)
class Request:
    """The command's options."""

    output: str | None
    method: str
    strength: float
    events: tuple[Span, ...]
    reference: tuple[Path, ...]
    all_music: bool
    bank: Path | None
    label: str | None
    annotations: Path | None
    format: str | None
    save_music: bool
    plot: str | None
    report: str | None
    start_s: float
    end_s: float | None
    track: int | None
    no_prior: bool
    prior: str | None
    device: str
    jobs: int | None
    scheduler: str | None
    overwrite: bool

    def settings(self) -> Settings:
        bank = self.bank and self.bank.absolute()
        prior = self.prior if self.prior is None or self.prior in SHIPPED else Path(self.prior).absolute()
        songs = tuple(dict.fromkeys(path.absolute() for path in self.reference))
        return Settings(
            self.method, bank, songs, self.strength, prior or not self.no_prior, self.device, self.all_music
        )

    def job(self, source: Path) -> Job:
        events = list(self.events) or None
        return Job(
            source, Path(), events=events, label=self.label, track=self.track, start_s=self.start_s, end_s=self.end_s
        )

    def read_annotations(self) -> Annotations | None:
        return Annotations(self.annotations) if self.annotations else None


def clean_one(source: Path, request: Request) -> int:
    output = Path(request.output) if request.output else None
    annotations = request.read_annotations()
    job = annotated(name_outputs(request.job(source), output, request.format, request.save_music), annotations)
    require_match(annotations, [job])
    plot = None if request.plot is None else Path(request.plot or plot_name(job.output))
    page = None if request.report is None else Path(request.report or job.output.with_suffix(".html"))
    outputs = [*job.outputs, *filter(None, (plot, page))]
    inputs = [source, *request.settings().files, *filter(None, [request.annotations])]
    check_outputs(outputs, inputs, overwrite=request.overwrite)

    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done_s: float, total_s: float) -> None:
            if total_s > _LONG_S and not bars:
                bars.append(stack.enter_context(progress_bar(round(total_s), "s", leave=False)))
            for bar in bars:
                bar.update(min(round(done_s), bar.total) - bar.n)

        coder = job.output.suffix.lower() not in (".wav", ".flac", ".aif", ".aiff")  # lossy coding fills a core
        threads = max((request.jobs or usable_cores()) - coder, 1)
        separator = request.settings().separator(threads)
        must_match = separator.guide.only_references and job.has_music is not False
        cleaned = clean(job, separator, overwrite=request.overwrite, progress=advance, must_match=must_match)
    if plot:
        from bgmsep.report.figure import draw

        with atomic(plot, like=source) as draft:
            draft.write_bytes(draw(job, job.output, "png"))
    if page:
        from bgmsep.report.page import Line, write_report

        write_report(page, [Line(source.name, job, cleaned.duration_s, cleaned.findings)])
    click.echo(printable(f"{source}: {cleaned.findings}"))
    click.echo(printable(f"wrote {', '.join(map(str, outputs))}"))
    return 0


def clean_many(paths: Sequence[Path], request: Request) -> int:
    from bgmsep.batch.folder_job import Batch
    from bgmsep.batch.manifest import NAME, Manifest

    shown = Path(request.output or "cleaned")
    folder, began = absolute(shown), time.monotonic()
    if request.plot:
        raise click.UsageError("with many files, --plot takes no name: each picture goes beside its output")
    if folder.is_file() or (not folder.exists() and folder.suffix.lower() in (".wav", ".mp3", ".mp4", ".flac")):
        raise click.UsageError(f"many files need an output folder, and {shown} names a file")
    annotations = request.read_annotations()
    jobs = plan(paths, folder, request.job(Path()), request.format, request.save_music, annotations)
    Target.named(jobs[0].output)
    page = None if request.report is None else Path(request.report or shown / "report.html")
    if page and not _is_own_page(page):
        check_outputs([page], overwrite=request.overwrite)

    tally: Counter[str] = Counter()
    untouched = (
        "matched no reference" if request.reference and not (request.bank or request.all_music) else "had no music"
    )
    notes = NoteSummary()
    with Manifest.held(folder) as manifest:
        batch = Batch(
            jobs, manifest, request.settings(), plot=request.plot is not None, overwrite=request.overwrite, roots=paths
        )
        with progress_bar(len(batch.pending), "file") as bar:
            for job, result in batch.run(jobs=request.jobs or usable_cores(), scheduler=request.scheduler):
                if isinstance(result, BgmsepError):
                    tally["failed"] += 1
                    print_above(bar, f"error: {result}")
                else:
                    tally["cleaned" if result.findings.music_spans else untouched] += 1
                    tally["with other music left in"] += bool(result.findings.other_music_spans)
                    tally["with notes in the manifest"] += bool(result.findings.notes)
                    notes.add(manifest.name_of(job.output), result.findings.notes)
                bar.update()
    tally["already done"] = len(jobs) - len(batch.pending)
    tally["not in the annotations"] = sum(not annotations.rows_for(job.source) for job in jobs) if annotations else 0
    order = (
        "cleaned",
        untouched,
        "with other music left in",
        "already done",
        "failed",
        "with notes in the manifest",
        "not in the annotations",
    )
    counts = ", ".join(f"{tally[name]} {name}" for name in order if tally[name])
    click.echo(f"{len(jobs)} file{'s' * (len(jobs) > 1)} in {time.monotonic() - began:.1f} s: {counts}")
    for line in notes.lines():
        click.echo(printable(line))
    if page:
        _report_many(page, jobs, manifest, request.jobs or usable_cores())
    click.echo(printable(f"see {shown / NAME}" + (f" and {page}" if page else "")))
    return 1 if tally["failed"] else 0


def _is_own_page(page: Path) -> bool:
    """A rerun refreshes its report."""
    if not page.is_file():
        return False
    with page.open("rb") as file:
        return b"<title>bgmsep report</title>" in file.read(1000)


def _report_many(page: Path, jobs: Sequence[Job], manifest: "Manifest", cores: int) -> None:
    from bgmsep.report.page import Line, write_report

    lines = []
    for job in jobs:
        entry = manifest.entry(job.output) or {}
        findings = Findings.from_json(entry["findings"]) if "findings" in entry else None
        lines.append(Line(entry["output"], job, entry.get("duration_s", 0.0), findings, entry.get("error")))
    write_report(page, lines, cores)
