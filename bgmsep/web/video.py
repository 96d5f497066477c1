"""Video for `player.js`: the file itself, or converted pieces of one that the browser cannot play."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request

from bgmsep.media import VideoSource
from bgmsep.support import stamp
from bgmsep.web.file_cache import FileCache
from bgmsep.web.server import send_media, turn

_PIECE_S = 5


def video_facts(source: VideoSource) -> dict[str, Any]:
    """What the player needs to know of a video."""
    return {"duration_s": source.duration_s, "direct": bool(_browser_type(source)), "preview_s": _PIECE_S}


def add_video_routes(app: Flask, scratch: Path, requested: Callable[[], VideoSource]) -> None:
    """Serve the video that the current request names, which `requested` opens or refuses."""
    previews: FileCache[None] = FileCache(scratch, ".mp4", keep=64)
    converting = threading.Lock()  # one conversion uses every core

    @app.get("/media/video")
    def original() -> Response:
        source = requested()
        return send_media(source.path, _browser_type(source) or "application/octet-stream")

    @app.get("/media/preview")
    def preview() -> Response:
        source, start_s = requested(), request.args.get("piece", 0, int) * _PIECE_S
        if not 0 <= start_s < source.duration_s:
            abort(404, "the video has no such piece")

        def convert(file: Path) -> None:
            with turn(converting):
                source.encode_clip(file, (start_s, start_s + _PIECE_S), None)

        return send_media(previews.get((source.path, *stamp(source.path), start_s), convert)[0], "video/mp4")


def _browser_type(source: VideoSource) -> str | None:
    """Its MIME type, if a browser that knows its codec would show it on our timeline."""
    types = {"mov": "video/mp4", "matroska": "video/webm"}
    return types.get(source.container) if abs(source.origin_s) < 0.03 else None
