"""`avel study`: the paper's tables and figures."""

import click


@click.group()
def study() -> None:
    """Run one of the paper's experiments."""
