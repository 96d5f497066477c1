"""Decoding, encoding and remuxing, through the FFmpeg libraries inside PyAV."""

from bgmsep.media.folders import find_media
from bgmsep.media.reading import Sound, read, read_mono
from bgmsep.media.writing import write, write_like

__all__ = ["Sound", "find_media", "read", "read_mono", "write", "write_like"]
