"""Event templates and music tracks, in one file."""

from bgmsep.bank.bank import Bank, Excerpt

__all__ = ["Bank", "Excerpt"]
