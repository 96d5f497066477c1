"""`bgmsep ui`: its options."""

from pathlib import Path

import click

from bgmsep.cli.common import PATH


@click.command()
@click.argument("file", type=PATH, required=False)
def ui(file: Path | None) -> None:
    """Look, listen and clean in a page in your browser."""
    raise click.UsageError("the page is not built yet; use `bgmsep clean`")
