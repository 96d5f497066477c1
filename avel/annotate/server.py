"""The labelling page's web application."""

import base64
import logging
import os
import secrets
import socket
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from avel.annotate import audio_analysis
from avel.annotate.entries import Entry, State, checked_name
from avel.annotate.file_cache import FileCache
from avel.annotate.project import Project
from avel.annotate.store import StaleError
from avel.annotate.video_folder import class_of, open_video
from bgmsep import BgmsepError, InputError, MediaError
from bgmsep.media import VideoSource

HOST = "127.0.0.1"
PREVIEW_S = 10  # a video that the browser cannot play is converted in pieces this long
_HEADERS = {
    # wavesurfer.js styles its own elements inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Json = dict[str, Any]


def bind(port: int, app: Flask) -> BaseWSGIServer:
    """A server that only this machine can reach. Port 0 takes any free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        with socket.create_server((HOST, port)) as listener:
            return make_server(HOST, listener.getsockname()[1], app, threaded=True, fd=listener.fileno())
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot use port {port}: {cause}; choose another with --port") from error


def address_of(web: BaseWSGIServer) -> str:
    """With the token, which keeps the machine's other accounts out."""
    assert isinstance(web.app, Flask)
    return f"http://{HOST}:{web.port}/?token={web.app.config['TOKEN']}"


def create_app(project: Project, annotator: str, scratch: Path) -> Flask:
    """`annotator` is the name that a new tab starts with."""
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=10_000, TOKEN=secrets.token_hex(24))
    _guard(app)
    _add_labels(app, project, annotator)
    _add_media(app, project, scratch)
    return app


def _guard(app: Flask) -> None:
    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"
        from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Origin", own) != own or (from_elsewhere and request.path != "/"):  # links may open "/"
            abort(403, "only the labelling page may ask for this")

    def cookie_name() -> str:
        return f"avel-{request.host.partition(':')[2]}"  # a browser shares cookies between a host's ports

    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(), app.config["TOKEN"].encode())

    @app.before_request
    def require_token() -> None:
        if not is_token(request.args.get("token", "")) and not is_token(request.cookies.get(cookie_name(), "")):
            abort(403, "open the whole address that `avel annotate` printed, with its token; then try once more")

    @app.after_request
    def add_headers(response: Response) -> Response:
        if is_token(request.args.get("token", "")):
            response.set_cookie(cookie_name(), app.config["TOKEN"], httponly=True, samesite="Strict")
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(BgmsepError)
    @app.errorhandler(OSError)
    def report(error: Exception) -> tuple[Json, int]:
        return {"error": str(error)}, 409 if isinstance(error, StaleError) else 400

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500


def _video(project: Project) -> str:
    if (name := request.args["video"]) not in project.folder:
        abort(404, f"there is no video {name} in this folder; choose another")
    return name


def _browser_type(source: VideoSource) -> str | None:
    """Its MIME type, if a browser that knows its codec would show it on our timeline."""
    types = {"mov": "video/mp4", "matroska": "video/webm"}
    return types.get(source.container) if abs(source.origin_s) < 0.03 else None


def _add_labels(app: Flask, project: Project, default_annotator: str) -> None:
    def annotator() -> str:
        return checked_name(request.args.get("annotator"), "your name")

    def describe(name: str, annotator: str) -> Json:
        project.refresh()
        project.reserve(name, annotator)
        facts: Json = {"fingerprint": "", "problem": None}
        try:
            facts["fingerprint"] = project.folder.fingerprint(name)
            source = open_video(project.folder.file(name))
            facts |= {"duration_s": source.duration_s, "has_sound": bool(source.audio)}
            facts |= {"direct": bool(_browser_type(source)), "preview_s": PREVIEW_S}
        except (MediaError, OSError) as error:
            facts["problem"] = str(error)
        entries = project.entries(name, facts["fingerprint"])
        own = entries.pop(annotator.casefold(), None)
        has_answered = own is not None and own.verdict != "skip"  # until then, the others' answers would sway it
        return facts | {
            "name": name,
            "position": project.position(name) + 1,
            "label": class_of(name),
            "state": project.state(name) if own or entries else State.UNLABELLED,
            "own": own and own._asdict(),
            "others": [entry._asdict() for entry in entries.values() if has_answered],
            "progress": project.progress(),
            "classes": project.classes(),
        }

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/folder")
    def folder() -> Json:
        return {"name": project.folder.root.name, "annotator": default_annotator}

    @app.get("/api/find")
    def find() -> Json:
        if (kind := request.args["kind"]) not in ("any", "todo", "disputed", "skipped"):
            abort(400, "the kind of video is unknown; reload the page")
        after, text = request.args.get("after", ""), request.args.get("text", "")
        project.refresh()
        return {
            "name": project.find(annotator(), kind, after=after, step=-1 if "back" in request.args else 1, text=text)
        }

    @app.get("/api/video")
    def video() -> Json:
        return describe(_video(project), annotator())

    @app.post("/api/video")
    def save() -> Json:
        name, fields = _video(project), request.get_json()
        if not isinstance(fields, dict):
            abort(400, "the entry is incomplete; reload the page")
        if (fingerprint := project.folder.fingerprint(name)) != fields.get("fingerprint"):
            raise InputError(f"not saved: {name} has been replaced since it was opened; reload the page")
        is_event = fields.get("verdict") == "event"
        entry = Entry.checked(fields, open_video(project.folder.file(name)).duration_s if is_event else 0)
        project.store.add(name, fingerprint, entry, replacing=fields.get("replacing", 0))
        return describe(name, entry.annotator)


def _add_media(app: Flask, project: Project, scratch: Path) -> None:
    sounds: FileCache[Json] = FileCache(scratch, ".wav", keep=8)
    previews: FileCache[None] = FileCache(scratch, ".mp4", keep=32)

    def analysed(name: str) -> tuple[Path, Json]:
        def make(wav: Path) -> Json:
            if suggestion := audio_analysis.analyse(open_video(project.folder.file(name)), wav):
                project.store.suggest(name, suggestion)
            drawing = base64.b64encode(audio_analysis.draw(wav).tobytes()).decode()
            return {"suggestion": suggestion and suggestion._asdict(), "rows": audio_analysis.ROWS, "drawing": drawing}

        return sounds.get((name, project.folder.fingerprint(name)), make)

    def send(file: Path, mimetype: str) -> Response:
        status = file.stat()
        return send_file(file, mimetype, download_name="media", etag=f"{status.st_size}-{status.st_mtime_ns}")

    @app.get("/api/sound")
    def analysis() -> Json:
        return analysed(_video(project))[1]

    @app.get("/media/sound")
    def sound() -> Response:
        return send(analysed(_video(project))[0], "audio/wav")

    @app.get("/media/video")
    def original() -> Response:
        source = open_video(project.folder.file(_video(project)))
        return send(source.path, _browser_type(source) or "application/octet-stream")

    @app.get("/media/preview")
    def preview() -> Response:
        name, start_s = _video(project), request.args.get("piece", 0, int) * PREVIEW_S
        source = open_video(project.folder.file(name))
        if not 0 <= start_s < source.duration_s:
            abort(404, "the video has no such piece")
        key, span = (name, project.folder.fingerprint(name), start_s), (start_s, start_s + PREVIEW_S)
        return send(previews.get(key, lambda file: source.encode_clip(file, span, None))[0], "video/mp4")
