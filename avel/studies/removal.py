"""Table 4: each model on the original audio, and after each of the three ways of removing music."""

from collections.abc import Callable
from dataclasses import replace

from avel.studies import paper
from avel.studies.report import Report, comparison
from avel.studies.selection import Selection
from avel.training.evaluation import evaluate
from avel.training.experiment import Experiment


def run(selection: Selection, *, protocol: str, split: str, say: Callable[[str], object]) -> Report:
    experiment, bank = Experiment(selection.config, selection.dataset), selection.config.cleaning.bank
    results = evaluate(experiment, paper.REMOVALS, protocol=protocol, split=split, say=say)
    notes = [*selection.notes, *results.notes, *["cleaning uses the bank named in cleaning.bank"] * bool(bank)]
    results = replace(results, notes=list(dict.fromkeys(notes)))
    cleaning = "cleans with bgmsep's methods" + " on every clip, without labels" * (protocol == "blind")
    return comparison("removal", paper.beside(results, selection, paper.TABLE_4, "Table 4", cleaning))
