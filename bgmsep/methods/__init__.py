"""Separation methods. Each is a function of `Clips` and a `Guide`, found through entry points."""

from bgmsep.methods.interface import Clips, Estimate, Guide, Method
from bgmsep.methods.registry import load_method, method_names

__all__ = ["Clips", "Estimate", "Guide", "Method", "load_method", "method_names"]
