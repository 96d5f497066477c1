"""Synthetic sounds, for demos, checks and training."""
