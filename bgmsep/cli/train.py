"""`bgmsep train`."""

from pathlib import Path
from typing import Any

import click

from bgmsep.cli.common import PATH, overwrite_option, printable, require_extra
from bgmsep.progress import progress_bar


class Weighted(click.ParamType):
    name = "path[=weight]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Path, float]:
        path, _, weight = value.rpartition("=")
        if not path or Path(value).exists():
            return Path(value), 1.0
        return Path(path), click.FloatRange(0, 1e6, min_open=True).convert(weight, param, ctx)


@click.command()
@click.option(
    "--events", type=Weighted(), multiple=True, required=True, help="A folder of music-free sounds. Repeatable."
)
@click.option("--music", type=Weighted(), multiple=True, required=True, help="A folder of music. Repeatable.")
@click.option("--speech", type=PATH, help="A folder of speech, from which singing is synthesised over the music.")
@click.option("-o", "--output", type=PATH, required=True, help="The weights to write, such as prior.npz.")
@click.option("--steps", type=click.IntRange(1), default=30_000, help="Batches to learn from.  [default: 30000]")
@click.option("--start-from", type=PATH, help="Weights to carry on from, such as those of a stopped run.")
@click.option(
    "--bfloat16", is_flag=True, help="Several times faster on CPUs with AVX-512 BF16 or AMX, and slower on others."
)
@click.option("--seed", type=click.IntRange(0), default=0)
@overwrite_option
def train(output: Path, overwrite: bool, **recipe: Any) -> None:
    """Train the music prior. Use the weights with `bgmsep clean --prior FILE`."""
    from bgmsep.files import check_outputs

    require_extra("train", "training", "torch")
    check_outputs([output], filter(None, [recipe["start_from"]]), overwrite=overwrite)
    from bgmsep.prior.training.recipe import train_prior

    with progress_bar(recipe["steps"], "step") as bar:
        for step, error_db, prior in train_prior(**recipe):
            prior.save(output)  # a stopped run keeps what it has learned
            bar.set_postfix_str(f"error {error_db:.2f} dB", refresh=False)
            bar.update(step - bar.n)
    click.echo(printable(f"wrote {output}; the training error is {error_db:.2f} dB of the mixture"))
