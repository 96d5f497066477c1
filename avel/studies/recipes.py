"""Table 3: each model under each of the five ways of making a frame square."""

from collections.abc import Callable
from dataclasses import replace

from avel.config import RECIPES
from avel.studies import paper
from avel.studies.report import Report, comparison
from avel.studies.selection import Selection
from avel.training.conditions import ORIGINAL, prepare
from avel.training.evaluation import Results, compare
from avel.training.experiment import Experiment
from bgmsep.errors import InputError


def run(selection: Selection, *, split: str, say: Callable[[str], object]) -> Report:
    config, dataset, training = selection.config, selection.dataset, selection.config.training
    if config.data.features:
        raise InputError("published features have no frames to prepare; unset data.features and give the videos")
    accuracy, sound = {}, prepare(ORIGINAL, dataset, config)
    for recipe in RECIPES:
        experiment = Experiment(replace(config, encoders=replace(config.encoders, recipe=recipe)), dataset)
        for model in training.models:
            accuracy[model, recipe] = experiment.accuracy(model, sound, split)
            say(f"{model} on {recipe} frames: {accuracy[model, recipe].mean():.1f}%")
    by_model = {(model, recipe): accuracy[model, recipe] for model in training.models for recipe in RECIPES}
    crops = f"random recipes train on {config.encoders.draws} crop(s) of each clip, and are scored on the centre crop"
    notes, scores = [*selection.notes, crops], compare(by_model, dataset, split)
    results = Results(split, training.seeds, training.supervision, "blind", notes, scores, varied="recipe")
    return comparison("recipes", paper.beside(results, selection, paper.TABLE_3, "Table 3", "tests on no random crop"))
