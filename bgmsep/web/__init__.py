"""What the local pages share: a guarded server, video for any browser, and drawings of sound.

Their scripts, in `static/`, are served under `/web/`.
"""

from bgmsep.web.drawing import draw, drawing_as_json
from bgmsep.web.file_cache import FileCache
from bgmsep.web.server import address_of, bind, guarded_app, send_media, stop_if_given_up, turn
from bgmsep.web.video import add_video_routes, video_facts

__all__ = [
    "FileCache",
    "add_video_routes",
    "address_of",
    "bind",
    "draw",
    "drawing_as_json",
    "guarded_app",
    "send_media",
    "stop_if_given_up",
    "turn",
    "video_facts",
]
