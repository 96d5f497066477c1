"""`bgmsep train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bgmsep.cli.common import PATH, overwrite_option, printable
from bgmsep.models.registry import MODELS
from bgmsep.support.extras import require_extra
from bgmsep.support.progress import progress_bar

_KINDS = {
    "events": "music-free sounds",
    "speech": "talking, which is kept, and from which singing is synthesised",
    "music": "instrumental music",
    "songs": "music with vocals",
    "singing": "unaccompanied singing",
    "instruments": "solo instruments",
    "rooms": "impulse responses",
}


class Weighted(click.ParamType):
    name = "path[=weight]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Path, float]:
        path, _, weight = value.rpartition("=")
        if not path or Path(value).exists():
            return Path(value), 1.0
        return Path(path), click.FloatRange(0, 1e6, min_open=True).convert(weight, param, ctx)


def _folder_options(command: Callable) -> Callable:
    for kind, holds in reversed(_KINDS.items()):
        option = click.option(f"--{kind}", type=Weighted(), multiple=True, help=f"A folder of {holds}. Repeatable.")
        command = option(command)
    return command


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
@_folder_options
@click.option("-o", "--output", type=PATH, required=True, help="The weights to write, such as prior.npz.")
@click.option("--size", type=click.Choice(list(MODELS)), default="small", help="The network.  [default: small]")
@click.option("--steps", type=click.IntRange(1), default=30_000, help="Batches to learn from.  [default: 30000]")
@click.option(
    "--learning-rate", type=click.FloatRange(0, 0.1, min_open=True), default=2e-3, help="At its peak.  [default: 0.002]"
)
@click.option(
    "--cool-down",
    type=click.FloatRange(0, 1),
    default=0.5,
    help="The last share of the steps, over which the rate falls to zero.  [default: 0.5]",
)
@click.option("--start-from", type=PATH, help="Weights to fine-tune; the network is then of their size.")
@click.option(
    "--bfloat16", is_flag=True, help="Several times faster on CPUs with AVX-512 BF16 or AMX, and slower on others."
)
@click.option("--seed", type=click.IntRange(0), default=0)
@overwrite_option
def train(data: Path | None, output: Path, **options: Any) -> None:
    """Train the network; run the same command again to resume. Use the weights with `bgmsep clean --prior FILE`.

    DATA is a folder whose subfolders are named like the options: events, speech, music and so on.
    """
    folders = {
        kind: [(data / kind, 1.0), *options.pop(kind)] if data and (data / kind).is_dir() else options.pop(kind)
        for kind in _KINDS
    }
    if missing := [kind for kind in ("events", "music") if not folders[kind]]:
        raise click.UsageError(f"training needs {missing[0]}; give --{missing[0]}, or DATA with that subfolder")
    require_extra("train", "training", "torch", "scipy")
    from bgmsep.models.training.run import Run

    run = Run(folders, output, **options)
    with progress_bar(run.schedule.steps, "step", initial=run.trainer.step) as bar:
        for step, error_db, _ in run.train():
            bar.set_postfix_str(f"error {error_db:.2f} dB", refresh=False)
            bar.update(step - bar.n)
    click.echo(printable(f"wrote {output}; the training error is {error_db:.2f} dB of the mixture"))
    click.echo(printable(f"{run.folder} holds the checkpoint and the decoded audio; remove it to free the space"))
