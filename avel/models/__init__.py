"""The baselines. Each is a `Model`, found through the `avel.models` entry points."""

from avel.models.base import Labels, Model, Outputs, Schedule, Shape
from bgmsep.support import load_plugin

__all__ = ["Labels", "Model", "Outputs", "Schedule", "Shape", "load_model"]


def load_model(name: str) -> type[Model]:
    return load_plugin("avel.models", name)
