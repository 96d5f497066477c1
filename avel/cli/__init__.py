"""The `avel` command. Each subcommand imports what it needs when it runs, so `--help` is instant."""

import click

import bgmsep
from avel.cli.annotate import annotate, export
from avel.cli.datasets import check, init, synth
from avel.cli.learning import evaluate, predict, train
from avel.cli.study import study
from bgmsep.cli import run_command


@click.group(
    commands=[annotate, export, init, check, synth, train, evaluate, predict, study],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(bgmsep.__version__, prog_name="avel")
def cli() -> None:
    """Measure what removing music gains in audio-visual event localization.

    Start with `avel eval --audio cleaned` in an empty folder, which runs a demo.
    """


def main() -> None:
    run_command(cli)
