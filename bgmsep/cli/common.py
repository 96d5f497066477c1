"""Options and output that several commands share."""

import io
import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

import click

from bgmsep.errors import BgmsepError
from bgmsep.models.registry import SHIPPED
from bgmsep.support.times import parse_range, parse_time

PATH = click.Path(path_type=Path)

device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="Where to compute.  [default: auto]"
)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Cores to use.  [default: every core]"
)
prior_option = click.option(
    "--prior", metavar="NAME|FILE", help=f"The network: {', '.join(SHIPPED)}, or weights from `bgmsep train`."
)
track_option = click.option(
    "--track",
    type=click.IntRange(1),
    metavar="N",
    help="The audio track, from 1.  [default: clean takes all; detect, the main one]",
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace existing outputs. Inputs are never replaced."
)


class Time(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_time(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Stretch(click.ParamType):
    """START:END in seconds, or START-END, where each may be M:SS."""

    name = "start:end"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, float]:
        try:
            start, end = map(parse_time, value.split("-" if "-" in value else ":"))
        except ValueError:
            self.fail(f"{value!r} is not a stretch of time; write 2.0:7.5 in seconds, or 1:02-1:10", param, ctx)
        if start >= end:
            self.fail(f"{value!r} ends before it starts; write START:END in seconds", param, ctx)
        return start, end


class Range(click.ParamType):
    """START-END, where either may be left out. With `takes_strength`, "@0.5" may follow."""

    name = "start-end"

    def __init__(self, *, takes_strength: bool = False) -> None:
        self._takes_strength = takes_strength

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, ...]:
        times, at, strength = value.partition("@") if self._takes_strength else (value, "", "")
        if at and not re.fullmatch(r"\d+[.,]?\d*|[.,]\d+", strength):
            self.fail(f"{strength!r} is not a strength; write a number from 0 to 1, as in 1:10-1:40@0.5", param, ctx)
        if (pair := re.fullmatch(r"(\d+\.?\d*):(\d+\.?\d*)", times)) and float(pair[1]) < float(pair[2]):
            self.fail(
                f"{times!r} is one time, not a range; write {pair[1]}-{pair[2]} in seconds, or as in 1:10-1:40",
                param,
                ctx,
            )
        try:
            return (*parse_range(times), float(strength.replace(",", "."))) if at else parse_range(times)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class FileOrRange(Range):
    name = "file|start-end"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(value, param, ctx) if is_times(value) else Path(value)


def is_times(text: str) -> bool:
    """Whether it is written like a range, and names no file."""
    return bool(re.fullmatch(r"[\d:.,\s–@-]+", text)) and not Path(text).exists()


def is_standard(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdin", "/dev/stdout")


def is_pipe(path: Path) -> bool:
    """Whether it can only be read or written once, from start to end."""
    return is_standard(path) or path.is_fifo() or str(path) == os.devnull


def printable(text: object) -> str:
    """One line, with no control characters from a file's name left to act on the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))


def print_above(bar: Any, error: str) -> None:
    """Print one line to standard error, clear of the bar."""
    if sys.stderr.isatty():
        bar.clear()
    elif bar.last_print_t > bar.start_t:  # in a log, the bar's line is still open
        click.echo(err=True)
    click.echo(printable(error), err=True)


def configure_stdout(**options: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(**options)


def run_command(cli: click.Group) -> None:
    """Run it and exit, turning each expected failure into one line."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that drafts are removed
    configure_stdout(errors="backslashreplace")  # a name that the console cannot show is no reason to fail
    try:
        sys.exit(cli(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        message, status = error.format_message(), 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else Path(sys.argv[0]).name
        message, status = f"error: {error.format_message()} (see `{command} --help`)", 2
    except (BgmsepError, OSError) as error:
        message, status = f"error: {printable(error)}", 1
    except click.Abort:
        message, status = "stopped; nothing half-written was kept", 130
    click.echo(message, err=True)
    sys.exit(status)
