"""The page's web application. It keeps no edits: each request brings those that it needs."""

import sys
import threading
from typing import Any

from flask import Flask, Response, abort, request, send_file

from bgmsep import BgmsepError, Separator
from bgmsep.ui.edits import Edits
from bgmsep.ui.opened import Opened
from bgmsep.ui.preview import Preview
from bgmsep.ui.workspace import Workspace
from bgmsep.web import add_video_routes, guarded_app, turn, video_facts

Json = dict[str, Any]


def create_app(workspace: Workspace, first: Opened | None = None) -> Flask:
    """A new tab starts with the file `first`."""
    app, files, separating = guarded_app(__name__, "bgmsep ui"), workspace.files, threading.Lock()
    app.register_error_handler(BgmsepError, lambda error: ({"error": files.reworded(error)}, 400))

    def source() -> Opened:
        return files[request.args["file"]]

    def edits() -> Edits:
        return Edits.checked(request.get_json())

    def piece() -> tuple[Preview, int]:
        preview, number = workspace.preview(source()), request.args.get("piece", -1, int)
        return (preview, number) if 0 <= number < preview.pieces else abort(404, "the sound has no such piece")

    add_video_routes(app, workspace.scratch, lambda: source().video or abort(404, "this file has no video"))

    @app.get("/api/first")
    def first_file() -> Json:
        return {"key": first and first.key}

    @app.put("/api/file")
    def receive() -> Json:
        request.max_content_length = sys.maxsize  # the disk is the limit
        opened = files.receive(request.args["name"], request.stream, request.content_length or 0)
        if "song" in request.args:
            Separator(reference=opened.path, device="cpu")  # refuses what cannot serve as one
        return {"key": opened.key, "name": opened.path.name}

    @app.get("/api/file")
    def describe() -> Json:
        opened = source()
        name = workspace.unused_name(opened)
        return workspace.preview(opened).facts() | {
            "key": opened.key,
            "name": opened.path.name,
            "is_copy": opened.is_copy,
            "video": opened.video and video_facts(opened.video),
            "audio": {key: getattr(opened.audio, key) for key in ("sample_rate", "channels", "track", "track_count")},
            "output": name,
            "folder": str(workspace.output(opened, name).absolute().parent),
        }

    @app.post("/api/sound")
    def sound() -> Response:
        preview, number = piece()
        with turn(separating):
            return Response(preview.sound(edits(), number).tobytes(), mimetype="application/octet-stream")

    @app.post("/api/picture")
    def picture() -> Json:
        preview, number = piece()
        with turn(separating):
            return preview.picture(edits(), number) | {"notes": [*preview.source.audio.notes.values()]}

    @app.post("/api/command")
    def command() -> Json:
        return {"command": edits().command(files, source(), workspace.output(source(), request.args["name"]))}

    @app.post("/api/export")
    def start_export() -> Json:
        name = request.args["name"]
        try:
            workspace.export(source(), edits(), name, replace="replace" in request.args)
        except FileExistsError:
            return {"state": "exists", "name": name, "unused": workspace.unused_name(source(), name)}
        return export_state()

    @app.get("/api/export")
    def export_state() -> Json:
        if not (export := workspace.exports.get(request.args["file"])):
            return {"state": "none"}
        names = {"name": export.output.name, "path": str(export.output.absolute())}
        return names | {"state": export.state, "share": export.share, "message": files.reworded(export.message)}

    @app.delete("/api/export")
    def cancel_export() -> Json:
        if export := workspace.exports.get(request.args["file"]):
            export.cancel()
        return export_state()

    @app.get("/media/export")
    def download() -> Response:
        export = workspace.exports.get(request.args["file"])
        if not export or export.state != "done":
            abort(404, "nothing has been exported; export it first")
        return send_file(export.output.absolute(), as_attachment=True)

    return app
