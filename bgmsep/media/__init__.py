"""Decoding, encoding and remuxing, through the FFmpeg libraries inside PyAV."""

from bgmsep.media.clips import VideoSource
from bgmsep.media.decode import AudioStream, read, read_mono
from bgmsep.media.folders import find_media, without_folders
from bgmsep.media.mux import write
from bgmsep.media.video import read_frames

__all__ = ["AudioStream", "VideoSource", "find_media", "read", "read_frames", "read_mono", "without_folders", "write"]
