"""Find a known track in a clip, align it to the sample, and cancel it."""

from bgmsep.tracks.removal import remove_tracks

__all__ = ["remove_tracks"]
