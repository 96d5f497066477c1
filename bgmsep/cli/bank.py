"""`bgmsep bank build | learn | add | info`."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import bgmsep
from bgmsep.cli.common import PATH, device_option, jobs_option, overwrite_option, printable, prior_option
from bgmsep.support.progress import progress_bar, step_bars

_TRACKS_LISTED = 20


@click.group()
def bank() -> None:
    """Build and inspect banks of event templates and music tracks."""


def _content_options(command: Callable) -> Callable:
    for option in (
        click.option("--music", type=PATH, multiple=True, help="A track, or a folder of tracks. Repeatable."),
        click.option(
            "--annotations", type=PATH, help="Take --events' classes from this CSV's music-free training rows."
        ),
        click.option(
            "--events", type=PATH, multiple=True, help="Music-free sounds, in a subfolder for each class. Repeatable."
        ),
    ):
        command = option(command)
    return command


@bank.command()
@_content_options
@click.option("-o", "--output", type=PATH, required=True, help="The bank to write, such as my.bank.")
@overwrite_option
def build(output: Path, overwrite: bool, **content: Any) -> None:
    """Make a new bank."""
    _check_output(output, [*content["music"], *content["events"], *filter(None, [content["annotations"]])], overwrite)
    with bgmsep.Bank.creating(output) as new:
        _fill(new, **content)
        summary = _summary(new)
    click.echo(printable(f"wrote {output}: {summary}"))


@bank.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="CLIPS...")
@click.option("-o", "--output", type=PATH, required=True, help="The bank to write, such as learned.bank.")
@prior_option
@device_option
@jobs_option
@click.option("--scheduler", metavar="tls://HOST:PORT", help="Run on this Dask cluster.")
@overwrite_option
def learn(
    paths: tuple[Path, ...], output: Path, prior: str | None, jobs: int | None, overwrite: bool, **where: Any
) -> None:
    """Make a bank of the tracks that three or more clips share. Run it again to resume."""
    from bgmsep.support import usable_cores

    _check_output(output, list(paths), overwrite)
    with bgmsep.Bank.creating(output) as new, step_bars() as progress:
        bgmsep.learn_bank(
            paths,
            into=new,
            jobs=jobs or usable_cores(),
            prior=prior or True,
            scratch=output.parent,
            progress=progress,
            **where,
        )
        if not new.tracks:
            raise bgmsep.BankError(
                "no three clips share 3 s that is surely music, so no bank was written; singing or rap that passes "
                "for speech is left out. Give more clips, or clean these with --learn-tracks"
            )
        summary = _summary(new)
    click.echo(printable(f"wrote {output}: {summary}"))


@bank.command()
@click.argument("path", metavar="BANK", type=PATH)
@_content_options
def add(path: Path, **content: Any) -> None:
    """Add to a bank: everything given or, after any error, nothing."""
    existing = bgmsep.Bank.load(path)
    before = existing.digest
    _fill(existing, **content)
    verb = "already held all of that:" if existing.digest == before else "now holds"
    click.echo(printable(f"{path} {verb} {_summary(existing)}"))


@bank.command()
@click.argument("path", metavar="[BANK]", type=PATH, required=False)
@click.option("--all", "everything", is_flag=True, help="List every track.")
def info(path: Path | None, everything: bool) -> None:
    """Check a bank, and list what it holds. Without BANK, the starter bank."""
    opened = bgmsep.Bank.load(path) if path else bgmsep.Bank.starter()
    opened.verify()
    click.echo(printable(f"{path or 'The starter bank'}: {_summary(opened)}"))
    for label, sounds in opened.sound_counts().items():
        click.echo(printable(f"  class {label}: {opened.templates[label].shape[1]} templates from {sounds} recordings"))
    listed = opened.tracks[: None if everything else _TRACKS_LISTED]
    counts = opened.clip_counts()
    for track in listed:
        sizes = f"{track.duration_s:.0f} s, {track.sample_rate} Hz, {track.channels} ch"
        origin = f", learned from {counts[track.id]} clips" if track.id in counts else ""
        click.echo(printable(f"  track {track.name}: {sizes}{origin}"))
    if len(listed) < len(opened.tracks):
        click.echo(f"  and {len(opened.tracks) - len(listed)} more; --all lists them")


def _check_output(output: Path, inputs: list[Path], overwrite: bool) -> None:
    from bgmsep.media.folders import MEDIA_SUFFIXES
    from bgmsep.support.files import check_outputs

    if output.suffix.lower() in MEDIA_SUFFIXES:
        raise click.UsageError(f"{output} names a recording; give the bank a name such as my.bank")
    check_outputs([output], inputs, overwrite=overwrite)


def _fill(target: "bgmsep.Bank", events: tuple[Path, ...], music: tuple[Path, ...], annotations: Path | None) -> None:
    from bgmsep.bank import sources
    from bgmsep.media import find_media
    from bgmsep.support.annotations import Annotations

    if not events and (annotations or not music):
        raise click.UsageError(
            "--annotations needs --events, the folder of its clips" if annotations else "give --events, --music or both"
        )
    rows = Annotations(annotations) if annotations else None
    classes: dict[str, list[bgmsep.Excerpt]] = defaultdict(list)
    for folder in events:
        for label, sounds in (sources.from_annotations(folder, rows) if rows else sources.from_folders(folder)).items():
            classes[label] += sounds
    tracks = [track for path in music for track in find_media(path)]
    if music and not tracks:
        raise bgmsep.BankError(f"{music[0]} holds no audio; give a track or a folder of tracks")
    with progress_bar(len(tracks) + sum(map(len, classes.values())), "file", leave=False) as bar:
        target.add(events=classes, music=tracks, progress=lambda path: bar.update())


def _summary(opened: "bgmsep.Bank") -> str:
    minutes = sum(track.duration_s for track in opened.tracks) / 60
    return f"{len(opened.labels)} event class(es), {len(opened.tracks)} track(s)" + (
        f" ({minutes:.1f} min)" if minutes else ""
    )
