"""Separation methods. Each is a function of `Clips` and a `Guide`, found through entry points."""

from bgmsep.methods.interface import Clips, Estimate, Guide, Method
from bgmsep.support.plugins import load_plugin, plugin_names

__all__ = ["Clips", "Estimate", "Guide", "Method", "load_method", "method_names"]

_GROUP = "bgmsep.methods"


def method_names() -> list[str]:
    return plugin_names(_GROUP)


def load_method(name: str) -> Method:
    return load_plugin(_GROUP, name)
