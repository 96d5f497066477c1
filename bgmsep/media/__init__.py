"""Decoding, encoding and remuxing, through the FFmpeg libraries inside PyAV."""

from bgmsep.media.decode import AudioStream, read, read_mono
from bgmsep.media.folders import find_media
from bgmsep.media.mux import write, write_like

__all__ = ["AudioStream", "find_media", "read", "read_mono", "write", "write_like"]
