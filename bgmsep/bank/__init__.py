"""Event templates and music tracks, in one file."""

from bgmsep.bank.bank import Bank, Excerpt, sound_digest

__all__ = ["Bank", "Excerpt", "sound_digest"]
