"""`bgmsep clean`: its options."""

import math
import os
from pathlib import Path
from typing import Any

import click

import bgmsep
from bgmsep.cli.common import (
    PATH,
    FileOrRange,
    Range,
    Stretch,
    Time,
    device_option,
    is_pipe,
    is_times,
    jobs_option,
    overwrite_option,
    prior_option,
    track_option,
)
from bgmsep.support.extras import require_extra

_EXAMPLES = """\b
Examples:
  bgmsep clean talk.mp4                        writes talk.clean.mp4
  bgmsep clean talk.mp4 --reference song.mp3   cancels that song, and nothing else
  bgmsep clean talk.mp4 --only 1:10-1:40       cleans that passage; the whole file comes back
  bgmsep clean gig.mp4 --example guitar.wav    keeps that sound, though it is music
  bgmsep clean clips/ -o cleaned/              mirrors the tree; run again to resume
  ffmpeg -i in.mov -f wav - | bgmsep clean - -o - --format flac > out.flac
"""


@click.command(epilog=_EXAMPLES)
@click.argument("paths", nargs=-1, type=PATH, metavar="PATHS...")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A file, - for standard output, or a folder for many.  [default: NAME.clean.EXT, or cleaned/]",
)
@click.option(
    "-m",
    "--method",
    default="auto",
    metavar="NAME",
    help="auto, neural, self-nmf, template-nmf, lms, cancel, or a plugin.  [default: auto]",
)
@click.option(
    "--strength", type=float, default=1.0, metavar="0..1", help="How much of the music to remove.  [default: 1]"
)
@click.option(
    "--only",
    type=Range(takes_strength=True),
    multiple=True,
    help="Clean just this, as 1:10-1:40, 1:10- or, with its own strength, 1:10-1:40@0.5. Repeatable.",
)
@click.option("--keep", type=Range(), multiple=True, help="Leave this as it is, as 0-12. Repeatable.")
@click.option(
    "--event", "events", type=Stretch(), multiple=True, help="Where the wanted sound is, as 2.0:7.5. Repeatable."
)
@click.option(
    "--example",
    "examples",
    type=FileOrRange(),
    multiple=True,
    help="A music-free sample of the sound to keep, even an instrument: a file, or 0:05-0:12 of the input. Repeatable.",
)
@click.option("--reference", type=PATH, multiple=True, help="A song to cancel exactly; other music stays. Repeatable.")
@click.option("--all-music", is_flag=True, help="With known tracks, also remove other music, even under them.")
@click.option("--bank", type=PATH, help="Event templates and tracks from `bgmsep bank build`.")
@click.option("--learn-tracks", is_flag=True, help="In a folder, cancel the music that files share, without having it.")
@click.option("--label", metavar="CLASS", help="The event's class in the bank.")
@click.option("--annotations", type=PATH, help="A CSV file of boundaries, classes and music flags.")
@click.option(
    "--format", metavar="EXTENSION", help="The output's format; wav, flac, mp3 and the like hold the sound alone."
)
@click.option("--save-music", is_flag=True, help="Also write what was removed, as NAME.music.EXT (.wav for a video).")
@click.option("--plot", is_flag=False, flag_value="", metavar="[FILE.png]", help="Draw before, after and removed.")
@click.option(
    "--report", is_flag=False, flag_value="", metavar="[FILE.html]", help="Write a page with plots and A/B players."
)
@click.option("--from", "start_s", type=Time(), default=0, help="Preview from here, in seconds or M:SS.")
@click.option("--to", "end_s", type=Time(), help="Preview up to here.")
@click.option(
    "--latency",
    "latency_s",
    type=Time(),
    metavar="SECONDS",
    help="Clean a pipe as it arrives, at most this far behind.",
)
@track_option
@click.option("--no-prior", is_flag=True, help="Run the paper's plain method, without the network.")
@prior_option
@device_option
@jobs_option
@click.option("--scheduler", metavar="tls://HOST:PORT", help="Run on this Dask cluster.")
@overwrite_option
def clean(
    paths: tuple[Path, ...], output: str | None, no_prior: bool, jobs: int | None, scheduler: str | None, **given: Any
) -> int:
    """Remove the music from audio or video files, from whole folders, or from standard input (-)."""
    for option, suffix in (("plot", ".png"), ("report", ".html")):
        if given[option] and not given[option].lower().endswith(suffix):
            raise click.UsageError(f"--{option} takes a {suffix} file, not {given[option]!r}; put it after the inputs")
        if given[option] is not None:
            require_extra("plot", f"--{option}", "matplotlib", "jinja2")
    if not paths:
        raise click.UsageError("give a file or a folder to clean")
    strays = [path for path in paths if is_times(str(path)) and not is_pipe(path)]
    ranged = [f"--{name.removesuffix('s')}" for name in ("only", "keep", "events", "examples") if given[name]]
    if strays and ranged:
        raise click.UsageError(
            f"{strays[0]} is not a file; repeat {' or '.join(ranged)} for each range, as in {ranged[0]} {strays[0]}"
        )
    if no_prior and given["prior"]:
        raise click.UsageError("--prior and --no-prior contradict each other; give one")
    from bgmsep.support import Annotations, usable_cores

    is_piped = given["latency_s"] is not None or any(map(is_pipe, [*paths, *([Path(output)] if output else [])]))
    if is_piped:
        _check_piped(paths, output, given | {"scheduler": scheduler})
    rows, learn_tracks, latency_s = given.pop("annotations"), given.pop("learn_tracks"), given.pop("latency_s")
    if learn_tracks and len(paths) == 1 and paths[0].is_file():
        raise click.UsageError("--learn-tracks compares files with each other; give a folder, or several files")
    common = {name: given.pop(name) for name in ("plot", "report")}
    common |= {"annotations": rows and Annotations(rows), "cores": jobs or usable_cores()}
    given |= {"prior": given["prior"] or not no_prior, "reference": tuple(dict.fromkeys(given["reference"]))}
    given["only"] = given["only"] or None
    options = bgmsep.Options(**given)
    _check_something_left(options)
    if is_piped:
        from bgmsep.cli.clean_pipe import clean_pipe

        return clean_pipe(paths[0], Path(output) if output else None, options, latency_s, common["cores"])
    if len(paths) > 1 or paths[0].is_dir() or scheduler or (output or "").endswith(("/", os.sep)):
        from bgmsep.cli.clean_folder import clean_folder

        return clean_folder(
            paths, Path(output or "cleaned"), options, scheduler=scheduler, learn_tracks=learn_tracks, **common
        )
    from bgmsep.cli.clean_one import clean_one

    return clean_one(paths[0], Path(output) if output else None, options, **common)


def _check_something_left(options: "bgmsep.Options") -> None:
    from bgmsep.pipeline.ranges import Envelope

    only = options.only and [one[:2] for one in options.only]
    spans = Envelope.of(only, options.keep, 1, sample_rate=1_000_000).spans
    if not spans:
        raise click.UsageError(
            f"--keep covers all of {'--only' if only else 'it'}, so nothing is left to clean; keep less"
        )
    if not any(on < (options.end_s or math.inf) and off > options.start_s for on, off in spans):
        raise click.UsageError(
            "nothing is left to clean between --from and --to; --only and --keep count from the start of the whole file"
        )


def _check_piped(paths: tuple[Path, ...], output: str | None, given: dict[str, Any]) -> None:
    is_live = given["latency_s"] is not None
    what = "--latency" if is_live else "a pipe"
    if len(paths) > 1 or paths[0].is_dir() or (output or "").endswith(("/", os.sep)):
        raise click.UsageError(f"{what} goes with one input and one output, and with no folder")
    refused = {f"--{name}": given[name] is not None for name in ("plot", "report", "annotations", "scheduler")} | {
        "--learn-tracks": given["learn_tracks"],
        "--save-music": given["save_music"] and (is_live or is_pipe(Path(output or paths[0]))),
        "--from": is_live and given["start_s"],
        "--to": is_live and given["end_s"] is not None,
    }
    if option := next(filter(refused.get, refused), None):
        raise click.UsageError(f"{option} does not work with {what}; leave it out, or clean a file into a file")
