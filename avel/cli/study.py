"""`avel study`: the paper's tables and figures."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from avel.cli.datasets import DEFAULT_CONFIG, config_option, require_stack
from avel.cli.learning import protocol_option, publish, say, scoring_options, show
from avel.config import Config
from bgmsep import InputError
from bgmsep.cli import PATH

if TYPE_CHECKING:
    from avel.studies.selection import Selection

_DETECTOR = "facebook/detr-resnet-50"
_SUBSET_HELP = "Only the clips in this list, such as the S-PM that `avel study subsets` writes."
_subset_option = click.option("--subset", type=PATH, metavar="CSV", help=_SUBSET_HELP)


def _new_folder(context: click.Context, option: click.Parameter, folder: Path | None) -> Path | None:
    if folder and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; choose a new one with -o")
    return folder


def _output_option(otherwise: str = "a dated one in avel-work/results", **more: Any) -> Callable:
    text = f"A new folder for the files.  [default: {otherwise}]"
    return click.option("-o", "--output", type=PATH, metavar="FOLDER", callback=_new_folder, help=text, **more)


def _pair_options(command: Callable) -> Callable:
    text = "Pairs of classes.  [default: the inferred pairs for AVE and AVE-PM, otherwise equal names]"
    command = click.option("--class-map", type=PATH, metavar="TOML", help=text)(command)
    return click.argument("landscape", type=PATH)(click.argument("portrait", type=PATH)(command))


def _select(path: Path | None, subset: Path | None = None, **training: Any) -> "Selection":
    require_stack()
    from avel.studies.selection import Selection

    return Selection.load(Config.load(path or DEFAULT_CONFIG).with_training(**training), subset)


@click.group()
def study() -> None:
    """Run one of the paper's experiments.

    Each prints a table, and writes it as CSV and JSON with a figure; those that train, also as LaTeX.
    After a stop, run it again to carry on.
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
    from avel.studies import ablations

    publish(ablations.removal(selection, protocol=protocol, split=split, say=say), selection.config, output)


@study.command()
@config_option
@_subset_option
@scoring_options
@_output_option()
def recipes(path: Path | None, subset: Path | None, split: str, output: Path | None, **training: Any) -> None:
    """Table 3: five ways of making frames square."""
    selection = _select(path, subset, **training)
    from avel.studies import ablations

    publish(ablations.recipes(selection, split=split, say=say), selection.config, output)


@study.command()
@_pair_options
@_output_option("subsets", default="subsets")
def subsets(landscape: Path, portrait: Path, class_map: Path | None, output: Path) -> None:
    """List matched subsets, such as S-LM and S-PM, for --subset.

    LANDSCAPE and PORTRAIT are two avel.toml files. Their labels are enough. The class map is written too, to edit.
    """
    sides = _select(landscape), _select(portrait)
    from avel.evaluation.tables import noted
    from avel.studies.matching import Matched

    matched = Matched.of(*sides, class_map)
    show([*noted(matched.notes), *matched.lines()], matched.write, output)


@study.command("cross-mode")
@_pair_options
@scoring_options
@_output_option()
def cross_mode(
    landscape: Path, portrait: Path, class_map: Path | None, split: str, output: Path | None, **training: Any
) -> None:
    """Table 2: train on landscape or portrait, and test on both.

    LANDSCAPE and PORTRAIT are two avel.toml files with the same [encoders] and [training]. The clips are those that
    `avel study subsets` lists.
    """
    sides = _select(landscape, **training), _select(portrait, **training)
    from avel.studies.cross_mode import run
    from avel.studies.matching import Matched

    publish(run(Matched.of(*sides, class_map), split=split, say=say), sides[1].config, output)


@study.command()
@click.option("-c", "--config", "paths", type=PATH, multiple=True, help="Repeatable.  [default: avel.toml]")
@click.option("--subset", "lists", type=PATH, multiple=True, metavar="CSV", help=f"{_SUBSET_HELP} One for each -c.")
@click.option("--clips", type=click.IntRange(1), help="At most this many of each dataset.  [default: all]")
@click.option("--frames", type=click.IntRange(1, 300), default=3, help="From each clip's event.  [default: 3]")
@click.option("--detector", default=_DETECTOR, help=f"A Hugging Face name or a folder.  [default: {_DETECTOR}]")
@click.option("--size", type=click.IntRange(32, 2000), default=800, help="The shorter side it sees.  [default: 800]")
@click.option("--threshold", type=click.FloatRange(0, 1), default=0.9, help="A box's lowest score.  [default: 0.9]")
@click.option("--object", "objects", multiple=True, metavar="NAME", help="Only this kind, such as person. Repeatable.")
@click.option("--samples", type=click.IntRange(0, 8), default=3, help="Frames shown with their boxes.  [default: 3]")
@_output_option()
def spatial(
    paths: tuple[Path, ...],
    lists: tuple[Path, ...],
    clips: int | None,
    frames: int,
    detector: str,
    size: int,
    output: Path | None,
    **options: Any,
) -> None:
    """Figure 4: heat maps of detected objects."""
    paths = paths or (DEFAULT_CONFIG,)
    if lists and len(lists) != len(paths):
        raise click.UsageError("give one --subset for each --config, in the same order, or none")
    selections = [_select(path, subset) for path, subset in itertools.zip_longest(paths, lists)]
    from avel.studies.object_detector import Detector
    from avel.studies.spatial import run
    from avel.training.trainer import device_for

    config = selections[-1].config
    finder = Detector(detector, frames=frames, size=size, device=device_for(config.training))
    publish(run(selections, finder, most_clips=clips, **options), config, output)


@study.command()
@config_option
@_subset_option
@_output_option()
def statistics(path: Path | None, subset: Path | None, output: Path | None) -> None:
    """Figures 2 and 3: event durations, aspect ratios and music by class.

    The labels are enough for all but the aspect ratios.
    """
    selection = _select(path, subset)
    from avel.studies.dataset_statistics import run

    publish(run(selection), selection.config, output)
