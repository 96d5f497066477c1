"""A training run, from folders of recordings to a file of weights."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from bgmsep.errors import InputError
from bgmsep.models.prior import Prior
from bgmsep.models.training.data import Folders, read_libraries
from bgmsep.models.training.mixtures import Mixer
from bgmsep.models.training.trainer import Progress, Schedule, Trainer, initial_weights
from bgmsep.models.unet import SIZES
from bgmsep.support.files import check_outputs


class Run:
    """Keeps its checkpoint and decoded audio in `NAME.run/`, beside the output, and resumes from there."""

    def __init__(
        self,
        folders: Folders,
        output: Path,
        *,
        size: str,
        steps: int,
        learning_rate: float,
        cool_down: float,
        start_from: Path | None,
        bfloat16: bool,
        seed: int,
        overwrite: bool,
    ) -> None:
        self.output, self.folder = output, output.with_suffix(".run")
        self.schedule = Schedule(steps, learning_rate, cool_down)
        self.checkpoint = self.folder / "checkpoint.pt"
        check_outputs([output], filter(None, [start_from]), overwrite=overwrite or self.checkpoint.exists())
        Prior.check_replaceable(output)
        start = Prior.load(start_from) if start_from else None
        architecture = start.architecture if start else SIZES[size]
        libraries = read_libraries(folders, self.folder / "audio", steps=steps, seed=seed)
        recipe: dict[str, object] = {
            "architecture": asdict(architecture),
            "starting weights": start and start.digest,
            "seed": seed,
            "audio": [library.summary for library in libraries],
        }
        self.mixer = Mixer(libraries, seed)
        weights = start.weights if start else initial_weights(architecture, seed)
        self.trainer = Trainer(architecture, weights, recipe, bfloat16=bfloat16)
        if self.checkpoint.exists():
            try:
                self.trainer.resume(self.checkpoint, steps)
            except InputError:
                if not overwrite:
                    raise

    def train(self) -> Iterator[Progress]:
        """The output is rewritten at each report, so a stopped run keeps what it has learned."""
        for progress in self.trainer.fit(self.mixer, self.schedule, self.checkpoint):
            Prior(self.trainer.architecture, progress.weights).save(self.output)
            yield progress
