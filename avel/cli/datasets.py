"""`avel init`, `check` and `synth`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from avel.config import Config, template
from bgmsep import InputError
from bgmsep.cli import PATH, overwrite_option, printable
from bgmsep.support import atomic, check_outputs, progress_bar, require_extra

DEFAULT_CONFIG = Path("avel.toml")
_CLIPS = Path("clips.csv")
_PROBLEMS_SHOWN = 50

config_option = click.option("-c", "--config", "path", type=PATH, help="The settings.  [default: avel.toml]")


def require_stack() -> None:
    require_extra("avel", "avel", "torch", "torchaudio", "torchvision", "timm", "transformers", "h5py", "matplotlib")


@click.command()
@click.option("--kind", type=click.Choice(["csv", "ave-pm", "ave"]), default="csv", help="The dataset.  [default: csv]")
@click.option("--annotations", metavar="PATH", help="The CSV file, or the folder of published label files.")
@click.option("--videos", metavar="FOLDER", default="videos", help="Perhaps in class folders.  [default: videos]")
@overwrite_option
def init(kind: str, annotations: str | None, videos: str, overwrite: bool) -> None:
    """Write a commented avel.toml here, with the paper's settings.

    With no labels but a subfolder of videos for each class, also write clips.csv, and choose weak supervision.
    """
    check_outputs([DEFAULT_CONFIG], overwrite=overwrite)
    is_unlabelled = kind == "csv" and not annotations and not _CLIPS.exists()
    supervision = "weak" if is_unlabelled and _list_class_folders(Path(videos)) else "full"
    annotations = annotations or (str(_CLIPS) if kind == "csv" else "annotations")
    with atomic(DEFAULT_CONFIG) as draft:
        draft.write_text(template(kind=kind, annotations=annotations, videos=videos, supervision=supervision), "utf-8")
    click.echo(f"wrote {DEFAULT_CONFIG}; edit it, then run `avel check`")


def _list_class_folders(videos: Path) -> bool:
    """Write clips.csv, if `videos` has two or more of them."""
    from avel.data.class_folders import clip_rows
    from avel.data.csv_files import write_rows
    from bgmsep.media import find_media

    rows = clip_rows(videos) if videos.is_dir() else []
    if (classes := len({row["label"] for row in rows})) < 2:
        return False
    write_rows(_CLIPS, rows)
    click.echo(
        f"wrote {_CLIPS}: {len(rows)} clips in {classes} class folders, with no boundaries, so supervision is weak"
    )
    if others := sorted(set(find_media(videos)) - {videos / row["sample_id"] for row in rows}):
        click.echo(
            printable(f"left out {len(others)} file(s) that are no video in a class folder, such as {others[0]}")
        )
    return True


@click.command()
@config_option
def check(path: Path | None) -> int:
    """Report missing files and bad rows, before any long work."""
    from avel.data.checking import find_problems
    from avel.data.loading import load_dataset
    from bgmsep.support import Annotations

    require_stack()
    config = Config.load(path or DEFAULT_CONFIG)
    dataset = load_dataset(config.data)
    sizes = Counter(clip.split for clip in dataset.clips)
    click.echo(
        f"{len(dataset.classes)} classes; {sizes['train']} train, {sizes['val']} val and {sizes['test']} test clips"
    )
    rows = Annotations(Path(config.data.annotations)).rows if config.data.kind == "csv" else []
    if irrelevant := sum(row.audio_irrelevant for row in rows):
        click.echo(f"{irrelevant} more clip(s) are left out, as their audio is marked irrelevant")
    problems = list(find_problems(dataset, config.data, open_files=True))
    for problem in problems[:_PROBLEMS_SHOWN]:
        click.echo(printable(f"error: {problem}"), err=True)
    if problems:
        click.echo(
            f"{len(problems)} problem(s)"
            + f"; the first {_PROBLEMS_SHOWN} are shown" * (len(problems) > _PROBLEMS_SHOWN)
        )
        return 1
    from avel.training.experiment import Experiment
    from avel.training.label_leaks import check_bank

    Experiment(config)
    check_bank(dataset, config)
    click.echo("no problems: the files, the models and the encoders' weights are all there")
    return 0


@click.command()
@click.option("--events", type=PATH, required=True, help="Sounds or videos, in a subfolder for each class.")
@click.option("--instruments", type=PATH, help="The same, for classes whose event is music. They get 39% of the clips.")
@click.option("--music", type=PATH, required=True, help="A folder of tracks.")
@click.option("--songs", type=PATH, help="A folder of sung tracks, for half of the music.")
@click.option("-o", "--output", type=PATH, required=True, help="A new folder for the dataset.")
@click.option("--clips", type=click.IntRange(10, 100_000), default=1000, help="[default: 1000]")
@click.option("--landscape", is_flag=True, help="In place of portrait.")
@click.option("--seed", type=click.IntRange(0), default=0)
def synth(output: Path, clips: int, landscape: bool, seed: int, **material: Any) -> None:
    """Build a dataset shaped like AVE-PM, of MP4 clips with known events, music, and music-free sound."""
    require_stack()
    from avel.data.synthesis import synthesise

    if output.exists() and any(output.iterdir()):
        raise InputError(f"{output} is not empty; choose a new folder, or remove it")
    with progress_bar(clips, "clip", leave=False) as bar:
        silent = synthesise(
            folder=output, clips=clips, portrait=not landscape, seed=seed, progress=bar.update, **material
        )
    if silent:
        click.echo(printable(f"skipped {len(silent)} silent file(s): {', '.join(map(str, silent))}"), err=True)
    click.echo(printable(f"wrote {clips} clips; next: avel eval --audio cleaned --config {output / DEFAULT_CONFIG}"))
