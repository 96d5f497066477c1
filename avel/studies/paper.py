"""The figures published by Liu et al. (arXiv:2504.06884), and how a run differs from theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from avel.config import RECIPES, Encoders
from avel.evaluation.scores import EVERY_CLIP, Results
from avel.studies.selection import Selection

REMOVALS = ("original", "self-nmf", "template-nmf", "lms")
# Trained on, and tested on.
CROSSINGS = (("landscape", "landscape"), ("landscape", "portrait"), ("portrait", "landscape"), ("portrait", "portrait"))


def _table(columns: Sequence, **rows: Sequence) -> dict:
    return {(model, column): cell for model, row in rows.items() for column, cell in zip(columns, row, strict=True)}


TABLE_2 = _table(
    CROSSINGS,
    aveln=(70.42, 49.87, 59.65, 71.29),
    cpsp=(73.83, 52.51, 65.53, 73.41),
    cmbs=(73.36, 62.36, 50.34, 75.74),
    lavish=(85.85, 64.08, 74.41, 87.04),
)
SUPPLEMENT_TABLE_1 = _table(  # mean and SEM over five seeds
    CROSSINGS,
    aveln=((72.89, 1.23), (52.12, 1.09), (57.47, 0.80), (73.55, 0.75)),
    cpsp=((74.29, 0.21), (52.40, 0.33), (63.84, 1.09), (74.98, 0.89)),
    cmbs=((73.50, 0.85), (51.99, 1.12), (64.68, 0.99), (76.62, 0.41)),
    lavish=((85.47, 0.23), (64.59, 0.83), (74.24, 0.42), (86.39, 0.52)),
)
TABLE_3 = _table(
    RECIPES,
    aveln=(71.29, 74.02, 72.89, 73.24, 74.98),
    cpsp=(73.41, 74.60, 77.59, 74.93, 77.04),
    cmbs=(75.74, 75.72, 76.91, 73.89, 77.62),
    lavish=(87.04, 86.30, 86.56, 87.23, 86.01),
)
TABLE_4 = _table(
    REMOVALS,
    aveln=(71.29, 73.79, 75.43, 72.86),
    cpsp=(73.41, 74.41, 74.60, 75.61),
    cmbs=(75.74, 77.36, 75.40, 74.50),
)
STATISTICS = {
    "clips": 24_450,
    "classes": 86,
    "smallest_class": 114,
    "mean_event_s": 8.55,
    "class_mean_music_percent": 59.11,  # its "average BGM ratio"
    "portrait_9_16_percent": 94.7,
}
STATISTICS_NOTE = (
    "the paper's figures are from its sections 3.2 and 3.3; its Table 1 counts 25,335 clips, "
    "and its text gives 59.11% as the share of all clips"
)
FIGURE_4_NOTE = (
    "the paper's Figure 4 gives no numbers: with YOLOv5 on its unpublished S-LM and S-PM subsets, it finds objects "
    "central in landscape, and tall and low in portrait"
)
CREDITS = {
    "ave-pm": "labels: AVE-PM, Liu et al., arXiv:2504.06884, CC BY-NC-SA 4.0",
    "ave": "labels: AVE, Tian et al., ECCV 2018",
}


def beside(
    results: Results, selection: Selection, table: Mapping[tuple[str, str], float], title: str, *also: str
) -> Results:
    """`results` with the table's figures, if the dataset is AVE-PM."""
    if selection.published != "ave-pm":
        return results
    scores = [replace(s, paper=table.get((s.model, s.audio))) if s.subset == EVERY_CLIP else s for s in results.scores]
    note = differences(f"{title}, on S-PM", selection, results.split, *also, varied=results.varied)
    return replace(results, scores=scores, notes=[*results.notes, note])


def differences(title: str, selection: Selection, split: str, *also: str, varied: str = "") -> str:
    """The note that goes with the paper's accuracies, wherever they are shown."""
    config, default = selection.config, Encoders()
    encoders, training = config.encoders, config.training
    found = {
        f"uses its own choice of {selection.size}": selection.is_subset,
        f"is a different experiment, on all {selection.size} (see --subset)": not selection.is_subset,
        "has other encoder settings": any(
            getattr(encoders, name) != getattr(default, name)
            for name in ("audio", "visual", "size", "frames_per_second")
        ),
        f"uses the {encoders.recipe} recipe": varied != "recipe" and encoders.recipe != default.recipe,
        "changes the models' options or schedules": any(
            [*config.models.values(), training.epochs, training.batch_size, training.learning_rate]
        ),
        "has weak supervision": training.supervision == "weak",
        f"scores the {split} split": split != "test",
    }
    changes = [*(change for change, holds in found.items() if holds), *also]
    return (
        f"the paper's figures are its {title}: 1,536 clips in 10 classes, whose list is unpublished. "
        f"This run {', '.join(changes)}, and credits predicted background, which the released code does not"
    )
