"""Synthetic sounds, for demos, checks and training."""

__all__ = ["scene", "sounds"]
