"""The labelling page's web application."""

from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request

from avel.annotate import audio_analysis
from avel.annotate.entries import Entry, State, checked_name
from avel.annotate.project import Project
from avel.annotate.store import StaleError
from avel.annotate.video_folder import class_of, open_video
from bgmsep import InputError, MediaError
from bgmsep.web import FileCache, add_video_routes, drawing_as_json, guarded_app, send_media, video_facts

Json = dict[str, Any]


def create_app(project: Project, annotator: str, scratch: Path) -> Flask:
    """`annotator` is the name that a new tab starts with."""
    app = guarded_app(__name__, "avel annotate")
    app.register_error_handler(StaleError, lambda error: ({"error": str(error)}, 409))
    _add_labels(app, project, annotator)
    _add_sound(app, project, scratch)
    add_video_routes(app, scratch, lambda: open_video(project.folder.file(_video(project))))
    return app


def _video(project: Project) -> str:
    if (name := request.args["video"]) not in project.folder:
        abort(404, f"there is no video {name} in this folder; choose another")
    return name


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
            facts |= video_facts(source) | {"has_sound": bool(source.audio)}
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


def _add_sound(app: Flask, project: Project, scratch: Path) -> None:
    sounds: FileCache[Json] = FileCache(scratch, ".wav", keep=8)

    def analysed(name: str) -> tuple[Path, Json]:
        def make(wav: Path) -> Json:
            if suggestion := audio_analysis.analyse(open_video(project.folder.file(name)), wav):
                project.store.suggest(name, suggestion)
            drawing = drawing_as_json(audio_analysis.draw(wav))
            return {"suggestion": suggestion and suggestion._asdict(), "drawing": drawing}

        return sounds.get((name, project.folder.fingerprint(name)), make)

    @app.get("/api/sound")
    def analysis() -> Json:
        return analysed(_video(project))[1]

    @app.get("/media/sound")
    def sound() -> Response:
        return send_media(analysed(_video(project))[0], "audio/wav")
