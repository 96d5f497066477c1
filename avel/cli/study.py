"""`avel study`: the paper's tables and figures."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from avel.cli.data import DEFAULT_CONFIG, config_option, require_stack
from avel.cli.learning import protocol_option, publish, say, scoring_options
from avel.config import Config
from bgmsep.cli.common import PATH
from bgmsep.errors import InputError

if TYPE_CHECKING:
    from avel.studies.selection import Selection

_SUBSET_HELP = "Only the clips in this list, such as the S-PM that `avel study subsets` writes."
_subset_option = click.option("--subset", type=PATH, metavar="CSV", help=_SUBSET_HELP)


def _new_folder(context: click.Context, option: click.Parameter, folder: Path | None) -> Path | None:
    if folder and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; choose a new one, or remove it")
    return folder


def _output_option(default: str = "a dated one in avel-work/results", **more: Any) -> Callable:
    text = f"A new folder for the files.  [default: {default}]"
    return click.option("-o", "--output", type=PATH, metavar="FOLDER", callback=_new_folder, help=text, **more)


def _select(path: Path | None, subset: Path | None = None, **training: Any) -> "Selection":
    require_stack()
    from avel.studies.selection import Selection

    return Selection.load(Config.load(path or DEFAULT_CONFIG).with_training(**training), subset)


@click.group()
def study() -> None:
    """Run one of the paper's experiments.

    Each prints a table, and writes it as CSV and JSON with a figure. After a stop, run it again to carry on.
    """


@study.command()
@config_option
@_subset_option
@scoring_options
@protocol_option
@_output_option()
def removal(
    path: Path | None, subset: Path | None, split: str, protocol: str, output: Path | None, **training: Any
) -> None:
    """Table 4: original audio, Self NMF, Template NMF and LMS."""
    selection = _select(path, subset, **training)
    from avel.studies.removal import run

    publish(run(selection, protocol=protocol, split=split, say=say), selection.config, output)


@study.command()
@config_option
@_subset_option
@scoring_options
@_output_option()
def recipes(path: Path | None, subset: Path | None, split: str, output: Path | None, **training: Any) -> None:
    """Table 3: five ways of making frames square."""
    selection = _select(path, subset, **training)
    from avel.studies.recipes import run

    publish(run(selection, split=split, say=say), selection.config, output)
