"""Find a known track in a clip, align it to the sample, and cancel it."""

from bgmsep.tracks.locating import locate
from bgmsep.tracks.subtraction import remove

__all__ = ["locate", "remove"]
