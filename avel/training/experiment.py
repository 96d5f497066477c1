"""Do whatever is missing for a model, an audio condition and a seed: extract, train, predict."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from avel.config import Config, Encoders
from avel.data import cache
from avel.data.checking import find_problems
from avel.data.dataset import Clip, Dataset
from avel.data.loading import load_dataset
from avel.models import Model
from avel.training import trainer
from avel.training.checkpoints import Description, Learner, check_model
from avel.training.conditions import Condition
from avel.training.examples import Examples
from avel.training.extraction import Extractor, Part
from bgmsep import InputError
from bgmsep.support import progress_bar


class Experiment:
    """Everything that can be refused quickly is refused on creation. `dataset` may be a part of the config's."""

    def __init__(self, config: Config, dataset: Dataset | None = None) -> None:
        self.config, self.dataset = config, dataset or load_dataset(config.data)
        if problems := list(find_problems(self.dataset, config.data, open_files=False)):
            raise InputError(problems[0] + (f" ({len(problems) - 1} more: run `avel check`)" if problems[1:] else ""))
        self._weak = config.training.supervision == "weak"
        if not self._weak and not any(clip.event for clip in self.dataset.split("train")):
            raise InputError(
                f"{config.data.annotations} has no event boundaries to train on; add the columns onset and offset, "
                'or set training.supervision = "weak"'
            )
        self._extractors: dict[Encoders, Extractor] = {}
        self._examples: dict[tuple[Encoders, str, str], Examples] = {}
        self.checkpoints: dict[tuple[str, str, int], Path] = {}  # by model, audio and seed
        if not config.training.models:
            raise InputError("training.models is empty; name at least one")
        for model in config.training.models:
            extractor = self._extractor(model)
            if config.data.features and extractor.settings != config.encoders:
                raise InputError(f"{model} cannot use published features; unset data.features and give the videos")
            if not config.data.features:
                _ = extractor.digests  # fetches the weights, before hours of cleaning

    def train(self, model: str, condition: Condition, seed: int) -> Path:
        """The run's best checkpoint. Its folder is named by all that decides it, so nothing is trained twice."""
        config, extractor = self.config, self._extractor(model)
        examples, validation = (self.examples(model, condition, split) for split in ("train", "val"))
        first = next(validation.batches(1))
        description = Description(
            model=model,
            options=config.models.get(model, {}),
            shape=(len(self.dataset.classes), first.audio.shape[-1], first.visual.shape[-1], first.visual.shape[-2]),
            weak=self._weak,
            seed=seed,
            classes=self.dataset.classes,
            encoders=None if config.data.features else asdict(extractor.settings),
            encoder_digests=[] if config.data.features else extractor.digests,
            audio_methods=condition.methods,
            cleaning=asdict(replace(config.cleaning, bank=condition.bank)),
        )
        schedule = trainer.schedule_for(self._kind(model).schedule, config.training)
        backbone = (
            cache.content_digests([Path(file)], config.work) if (file := description.options.get("weights")) else []
        )
        # The features' keys stand for these two, wherever the folder is.
        unplaced = replace(description, encoders=None, cleaning={})
        key = cache.key_of(
            asdict(unplaced), backbone, asdict(schedule), config.training.precision, examples.key, validation.key
        )
        folder = config.work / "runs" / f"{model}-{Path(condition.name).name[:40]}-seed{seed}-{key}"
        if not (folder / "best.pt").exists():
            with progress_bar(
                schedule.epochs, "epoch", desc=f"{model}, {condition.name}, seed {seed}", leave=False
            ) as bar:

                def advance(epoch: int, accuracy: float) -> None:
                    bar.set_postfix_str(f"validation {accuracy:.1%}", refresh=False)
                    bar.update(epoch - bar.n)

                trainer.train(description, examples, validation, config.training, folder, advance)
        self.checkpoints[model, condition.name, seed] = folder / "best.pt"
        return folder / "best.pt"

    def accuracy(self, model: str, condition: Condition, split: str, examples: Examples | None = None) -> np.ndarray:
        """In percent, as (seeds, clips). `examples` may be another dataset's, with matching classes."""
        examples = examples or self.examples(model, condition, split)
        runs = [self.predictions(model, condition, seed, split, examples) for seed in range(self.config.training.seeds)]
        return examples.accuracy(np.stack(runs))

    def predictions(
        self, model: str, condition: Condition, seed: int, split: str, examples: Examples | None = None
    ) -> np.ndarray:
        checkpoint, examples = self.train(model, condition, seed), examples or self.examples(model, condition, split)
        path = checkpoint.with_name(f"{split}-{examples.key}.npy")
        if not path.exists():
            learner = Learner.load(checkpoint, self.config)
            cache.store(path, trainer.predict(learner, examples, self.config.training), like=examples.files)
        return np.array(cache.mapped(path))

    def examples(self, model: str, condition: Condition, split: str) -> Examples:
        extractor, clips = self._extractor(model), self.dataset.split(split)
        key = extractor.settings, condition.name, split
        if key not in self._examples:
            if self.config.data.features:
                audio, visual, clips = self._published(clips, with_background=self._weak and split == "train")
            else:
                sides = zip(*(condition.parts[clip.name] for clip in clips), strict=True)
                audio = list(zip(*map(extractor.audio, sides), strict=True))
                visual = extractor.visual(
                    [Part(c.video or Path(), c.start_s) for c in clips], training=split == "train"
                )
            classes = np.array([clip.label for clip in clips])
            segments, by_second = self.dataset.segment_labels(clips), self.dataset.is_scored_by_second
            self._examples[key] = Examples(audio, visual, classes, segments, by_second)
        return self._examples[key]

    def _published(
        self, clips: list[Clip], *, with_background: bool
    ) -> tuple[list[tuple[Path, ...]], list[Path], list[Clip]]:
        from avel.training.published import published_rows

        folder, work = Path(self.config.data.features), self.config.work
        audio, visual = (published_rows(folder, kind, work) for kind in ("audio", "visual"))
        rows = len(load_dataset(self.config.data).clips)
        if self.config.data.kind != "ave" or not len(audio) == len(visual) == rows:
            raise InputError(f'{folder} must have a row for each of the {rows} clips, with data.kind = "ave"')
        pairs = [(audio[int(clip.name)], visual[int(clip.name)]) for clip in clips]
        if with_background:
            extra = list(
                zip(*(published_rows(folder, kind, work, noisy=True) for kind in ("audio", "visual")), strict=False)
            )
            pairs, clips = pairs + extra, clips + [Clip("", "train", self.dataset.background, None, "")] * len(extra)
        return [(sound,) for sound, _ in pairs], [maps for _, maps in pairs], clips

    def _kind(self, model: str) -> type[Model]:
        return check_model(model, self.config.models.get(model, {}), weak=self._weak)

    def _extractor(self, model: str) -> Extractor:
        settings = self._kind(model).encoders(self.config.encoders, **self.config.models.get(model, {}))
        return self._extractors.setdefault(
            settings, Extractor(settings, self.config.work, trainer.device_for(self.config.training))
        )
