"""The `bgmsep` command. Each subcommand imports what it needs when it runs, so `--help` is instant."""

import os
import signal
import sys

import click

import bgmsep
from bgmsep.cli.bank import bank
from bgmsep.cli.clean import clean
from bgmsep.cli.common import printable
from bgmsep.cli.detect import detect
from bgmsep.cli.tools import check_gpu, demo, info, score
from bgmsep.cli.train import train


@click.group(
    commands=[clean, detect, bank, score, demo, train, info, check_gpu],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(bgmsep.__version__, prog_name="bgmsep")
def cli() -> None:
    """Remove background music from audio and video, and keep everything else.

    Start with `bgmsep demo`, then `bgmsep clean FILE`.
    """


def main() -> None:
    """Run the command, and turn each expected failure into one line."""
    # The matrices are small: more threads gain little, and cores are better spent on more files.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that drafts are removed
    try:
        sys.exit(cli(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        message, status = error.format_message(), 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "bgmsep"
        message, status = f"error: {error.format_message()} (see `{command} --help`)", 2
    except (bgmsep.BgmsepError, OSError) as error:
        message, status = f"error: {printable(error)}", 1
    except click.Abort:
        message, status = "stopped; nothing half-written was kept", 130
    click.echo(message, err=True)
    sys.exit(status)
