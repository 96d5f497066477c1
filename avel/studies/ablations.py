"""Tables 3 and 4: the same models and clips, with the frames or the audio prepared in each way."""

from collections.abc import Callable
from dataclasses import replace

from avel.config import RECIPES
from avel.evaluation.results import Report, comparison
from avel.evaluation.scores import Results, compare, evaluate
from avel.studies import paper
from avel.studies.selection import Selection
from avel.training.conditions import ORIGINAL, prepare
from avel.training.experiment import Experiment
from bgmsep import InputError


def recipes(selection: Selection, *, split: str, say: Callable[[str], object]) -> Report:
    """Table 3: each of the five ways of making a frame square."""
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


def removal(selection: Selection, *, protocol: str, split: str, say: Callable[[str], object]) -> Report:
    """Table 4: the original audio, and each of the three ways of removing music."""
    experiment = Experiment(selection.config, selection.dataset)
    results = evaluate(experiment, paper.REMOVALS, protocol=protocol, split=split, say=say)
    results = replace(results, notes=list(dict.fromkeys([*selection.notes, *results.notes])))
    cleaning = "cleans with bgmsep's methods" + " on every clip, without labels" * (protocol == "blind")
    return comparison("removal", paper.beside(results, selection, paper.TABLE_4, "Table 4", cleaning))
