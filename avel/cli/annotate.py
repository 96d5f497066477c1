"""`avel annotate` and `export`. Neither needs torch."""

from collections import Counter
from pathlib import Path

import click

from avel.cli.datasets import DEFAULT_CONFIG
from avel.config import QUICK
from bgmsep import InputError
from bgmsep.cli import PATH, jobs_option, printable
from bgmsep.support import usable_cores

_QUICK = QUICK | {"models": ["aveln"], "note": "quick settings, which try the dataset out and are too weak to report"}

labels_option = click.option(
    "--labels", type=PATH, help="The file of entries.  [default: avel-labels.sqlite, among the videos]"
)


@click.command()
@click.argument("videos", type=PATH)
@click.option("--annotator", metavar="NAME", help="The name a new tab starts with.  [default: your login name]")
@click.option(
    "--second-share",
    type=click.IntRange(0, 100),
    metavar="PERCENT",
    help="Of the videos, to go to a second annotator.  [default: the last one given, or 20]",
)
@labels_option
@click.option("--follow-links", is_flag=True, help="Also serve videos that are links to files outside the folder.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, metavar="N", help="0 for any.  [default: 8765]")
def annotate(
    videos: Path, annotator: str | None, second_share: int | None, labels: Path | None, follow_links: bool, port: int
) -> None:
    """Label a folder of videos, or one video, in your browser. A subfolder's name is its videos' class."""
    import getpass
    import tempfile

    from avel.annotate import server, store
    from avel.annotate.entries import checked_name
    from avel.annotate.project import Project
    from avel.annotate.video_folder import Folder
    from bgmsep.web import address_of, bind

    annotator = checked_name(annotator or getpass.getuser(), "the annotator's name")
    folder = Folder(videos, follow_links=follow_links)
    project = Project(folder, labels or folder.root / store.NAME, None if second_share is None else second_share / 100)
    with tempfile.TemporaryDirectory(prefix="avel-annotate-", ignore_cleanup_errors=True) as scratch:
        web = bind(port, server.create_app(project, annotator, Path(scratch)))
        if folder.links_out:
            click.echo(f"left out {folder.links_out} video(s) linked from outside the folder; see --follow-links")
        click.echo(printable(f"{len(folder.names):,} video(s); entries are saved to {project.store.path}"))
        click.echo(f"open {address_of(web)} in your browser; Ctrl-C stops")
        web.serve_forever()


@click.command()
@click.argument("videos", type=PATH)
@click.option("-o", "--output", type=PATH, default="dataset", help="A new folder.  [default: dataset]")
@click.option(
    "--min-clips",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Drop classes with fewer clips. AVE-PM used 100.  [default: keep all]",
)
@click.option("--quick", is_flag=True, help="Settings for a first try, with no download, in place of the paper's.")
@labels_option
@jobs_option
def export(videos: Path, output: Path, min_clips: int, quick: bool, labels: Path | None, jobs: int | None) -> int:
    """Cut the videos labelled with `avel annotate` into a dataset of 10 s clips."""
    from avel.annotate import export as exporting, store
    from avel.annotate.entries import State
    from avel.annotate.project import Project
    from avel.annotate.video_folder import Folder
    from avel.data.dataset import SPLITS

    folder = Folder(videos, follow_links=True)
    if not (labels := labels or folder.root / store.NAME).is_file():
        raise InputError(f"there is no {labels}; label the videos with `avel annotate`, or give --labels")
    project, settings = Project(folder, labels), _QUICK if quick else {}
    report = exporting.export(project, output, least_clips=min_clips, jobs=jobs or usable_cores(), settings=settings)
    sizes = Counter(row["split"] for row in report.rows if not row["audio_irrelevant"])
    lines = [
        f"wrote {len(report.rows)} clip(s) of {len({row['label'] for row in report.rows})} class(es) to {output}: "
        + ", ".join(f"{sizes[split]} {split}" for split in SPLITS)
        + f", {len(report.rows) - sizes.total()} with irrelevant audio"
    ]
    reasons = Counter(row["reason"] for row in report.left_out)
    if reasons:
        counts = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        lines.append(f"videos left out: {counts}; {output / exporting.LEFT_OUT} names them")
    if alone := sum(project.state(name) == State.WANTS_SECOND for name in {row["video_id"] for row in report.rows}):
        lines.append(f"{alone} exported video(s) still await their second annotator")
    if len(sizes) == len(SPLITS):
        lines.append(f"next: avel eval --audio cleaned --config {output / DEFAULT_CONFIG}")
    else:
        lines.append("a split is empty, so `avel eval` cannot run yet; label three or more videos of a class")
    click.echo("\n".join(map(printable, lines)))
    if failed := [row["detail"] for row in report.left_out if row["reason"] == exporting.UNUSABLE]:
        click.echo(printable(f"error: {len(failed)} labelled video(s) could not be cut; first: {failed[0]}"), err=True)
    return int(bool(failed))
