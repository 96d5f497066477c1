"""The `bgmsep` command. Each subcommand imports what it needs when it runs, so `--help` is instant."""

import os

import click

import bgmsep
from bgmsep.cli.bank import bank
from bgmsep.cli.clean import clean
from bgmsep.cli.common import PATH, jobs_option, overwrite_option, printable, run_command
from bgmsep.cli.detect import detect
from bgmsep.cli.tools import check_gpu, demo, info, score
from bgmsep.cli.train import train
from bgmsep.cli.ui import ui

__all__ = ["PATH", "jobs_option", "overwrite_option", "printable", "run_command"]  # for other commands, as avel's


@click.group(
    commands=[clean, ui, detect, bank, score, demo, train, info, check_gpu],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(bgmsep.__version__, prog_name="bgmsep")
def cli() -> None:
    """Remove background music from audio and video, and keep everything else.

    Start with `bgmsep demo`, then `bgmsep clean FILE`.
    """


def main() -> None:
    # The matrices are small: more threads gain little, and cores are better spent on more files.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run_command(cli)
