"""`avel train`, `eval` and `predict`."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from avel.cli.datasets import DEFAULT_CONFIG, config_option, require_stack
from avel.config import Config
from bgmsep import InputError
from bgmsep.cli import PATH, overwrite_option, printable
from bgmsep.support import atomic, check_kind, check_outputs, unused_name

if TYPE_CHECKING:
    from avel.evaluation.results import Report

_DEMO = Path("avel-demo")
_LATEST = "latest.txt"  # names the checkpoint that `predict` uses
_RESULTS_START = b'{\n "format": '
_AUDIO_HELP = (
    "original, cleaned, blind, transductive, both, a bgmsep method, or a folder of audio cleaned by another tool."
)

protocol_option = click.option(
    "--protocol",
    type=click.Choice(["blind", "paper"]),
    default="blind",
    help="blind cleans all clips without labels; paper only training clips, with theirs.  [default: blind]",
)


def training_options(command: Callable) -> Callable:
    command = click.option("--epochs", type=click.IntRange(1), help="In place of avel.toml's.")(command)
    return click.option(
        "-m",
        "--model",
        "models",
        multiple=True,
        callback=lambda context, option, names: list(dict.fromkeys(names)),
        metavar="NAME",
        help="In place of avel.toml's. Repeatable.",
    )(command)


def scoring_options(command: Callable) -> Callable:
    command = click.option(
        "--split", type=click.Choice(["test", "val"]), default="test", help="Use val while you tune.  [default: test]"
    )(command)
    command = click.option("--seeds", type=click.IntRange(1, 100), help="In place of avel.toml's.")(command)
    return training_options(command)


def say(line: str) -> None:
    click.echo(printable(line), err=True)


def publish(report: "Report", config: Config, folder: Path | None = None) -> None:
    """Print it, and write its files: in a new folder under the results, unless one is given."""
    folder = folder or unused_name(config.work / "results" / time.strftime(f"%Y-%m-%d-%H%M%S-{report.name}"))
    show(report.lines, report.write, folder)


def show(lines: list[str], write: Callable[[Path], list[str]], folder: Path) -> None:
    for line in lines:
        click.echo(printable(line))
    *most, last = write(folder)
    click.echo("\n" + printable(f"wrote {', '.join(most)} and {last} in {folder}"))


def _remember(checkpoint: Path, config: Config) -> None:
    with atomic(config.work / _LATEST) as draft:
        draft.write_text(checkpoint.relative_to(config.work).as_posix(), "utf-8")


@click.command()
@click.option("--audio", default="original", metavar="AUDIO", help=f"{_AUDIO_HELP}  [default: original]")
@config_option
@training_options
@protocol_option
@click.option("--seed", type=click.IntRange(0), default=0)
def train(audio: str, path: Path | None, protocol: str, seed: int, **training: Any) -> None:
    """Train each model once, or carry on after a stop. The test split is not scored."""
    require_stack()
    config = Config.load(path or DEFAULT_CONFIG).with_training(**training)
    from avel.training.checkpoints import read
    from avel.training.conditions import prepare
    from avel.training.experiment import Experiment

    experiment = Experiment(config)
    condition = prepare(audio, experiment.dataset, config, protocol)
    for model in config.training.models:
        checkpoint = experiment.train(model, condition, seed)
        _remember(checkpoint, config)
        history = read(checkpoint)["history"]
        best = f"{max(history):.1%} on validation at epoch {history.index(max(history)) + 1}"
        click.echo(printable(f"{model}: {best}; wrote {checkpoint}"))
    if condition.caveat:
        click.echo(f"Note: {condition.caveat}")


@click.command("eval")
@click.option(
    "--audio",
    "audios",
    multiple=True,
    default=["cleaned"],
    metavar="AUDIO",
    help=f"{_AUDIO_HELP} Repeatable.  [default: cleaned]",
)
@config_option
@scoring_options
@protocol_option
@click.option("--json", "json_path", type=PATH, help="Also write the results here.")
@overwrite_option
def evaluate(
    audios: tuple[str, ...],
    path: Path | None,
    protocol: str,
    split: str,
    json_path: Path | None,
    overwrite: bool,
    **training: Any,
) -> None:
    """Clean, extract, train and test whatever is missing, and print each audio beside the original."""
    require_stack()
    check_outputs(filter(None, [json_path]), [path or DEFAULT_CONFIG], overwrite=overwrite)
    if json_path:
        check_kind(json_path, "a file of avel's results", _RESULTS_START)
    if path is None and not DEFAULT_CONFIG.exists():
        click.echo(f"No avel.toml here, so this is a DEMO on synthetic clips, in {_DEMO}/. For your data: avel init")
        from avel.demo import build_demo

        path = build_demo(_DEMO)
    config = Config.load(path or DEFAULT_CONFIG).with_training(**training)
    from avel.evaluation import results, scores
    from avel.training.experiment import Experiment

    experiment = Experiment(config)
    report = results.comparison("eval", scores.evaluate(experiment, audios, protocol=protocol, split=split, say=say))
    _remember(experiment.checkpoints[config.training.models[-1], audios[-1], 0], config)
    publish(report, config)
    if json_path:
        results.write_json(json_path, report.record)


@click.command()
@click.argument("video", type=PATH)
@click.option("--checkpoint", type=PATH, help="A best.pt.  [default: the last one that train or eval used]")
@config_option
@click.option("-o", "--output", type=PATH, help="The timeline's plot.  [default: VIDEO.events.png]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@overwrite_option
def predict(
    video: Path, checkpoint: Path | None, path: Path | None, output: Path | None, as_json: bool, overwrite: bool
) -> None:
    """Print and draw the events along a video of any length."""
    require_stack()
    config = Config.load(path) if path else None
    if checkpoint is None:
        fallback = _DEMO / DEFAULT_CONFIG if not DEFAULT_CONFIG.exists() and _DEMO.exists() else DEFAULT_CONFIG
        work = (config := config or Config.load(fallback)).work
        if not (work / _LATEST).exists():
            raise InputError("no model has been trained here; run `avel train`, or give --checkpoint")
        checkpoint = work / (work / _LATEST).read_text("utf-8")
    output = output or video.with_suffix(".events.png")
    if output.suffix.lower() != ".png":
        raise click.UsageError(f"the timeline is a PNG image, so {output} should end in .png")
    check_outputs([output], [video, checkpoint], overwrite=overwrite)
    from avel.evaluation.figures import draw_timeline
    from avel.evaluation.timeline import find_events
    from avel.training.conditions import FOREIGN

    events, duration_s, methods = find_events(video, checkpoint, config)
    if FOREIGN in methods:
        click.echo(
            "note: this model was trained on another tool's audio; clean the video with that tool first", err=True
        )
    draw_timeline(output, events, duration_s, printable(video.name), like=video)
    rows = [f"{event.start_s:7.1f} to {event.end_s:7.1f} s  {event.label}" for event in events] or ["no event"]
    rows.append(f"wrote {output}, from {checkpoint}")
    for line in [json.dumps([asdict(event) for event in events])] if as_json else rows:
        click.echo(printable(line))
