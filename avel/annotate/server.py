"""The labelling page's web application."""

from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug import Response as BaseResponse

from avel.annotate import audio_analysis
from avel.annotate.entries import SHORTEST_EVENT_S, Entry, State, checked_name, differences
from avel.annotate.plain_sound import PlainWav
from avel.annotate.project import Project
from avel.annotate.store import StaleError
from avel.annotate.video_file import CutOffVideo, is_silent, open_video
from avel.annotate.video_folder import class_of
from bgmsep import InputError, MediaError
from bgmsep.web import (
    FileCache,
    add_video_routes,
    drawing_as_json,
    guarded_app,
    send_media,
    stop_if_given_up,
    video_facts,
)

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
            project.notice(name, facts["fingerprint"])
            source = open_video(project.folder.file(name))
            facts |= video_facts(source) | {"has_sound": bool(source.audio)}
            facts["stated_s"] = source.stated_s if isinstance(source, CutOffVideo) else None
        except (MediaError, OSError) as error:
            facts["problem"] = str(error)
        entries, (state, merged) = project.entries(name), project.outcome(name)
        disputed = differences(list(entries.values())) if state == State.DISPUTED else []
        own = entries.pop(annotator.casefold(), None)
        has_answered = own is not None and own.verdict != "skip"  # until then, the others' answers would sway it
        return facts | {
            "name": name,
            "position": project.position(name) + 1,
            "label": class_of(name),
            "state": state,
            "is_replaced": project.is_replaced(name),
            "own": own and own._asdict(),
            "others": [entry._asdict() for entry in entries.values() if has_answered],
            "settled": merged._asdict() if merged and has_answered and entries and state == State.SETTLED else None,
            "differences": disputed if has_answered else [],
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
        search = partial(
            project.find, annotator(), kind, after=after, step=-1 if "back" in request.args else 1, text=text
        )
        project.refresh()
        if (name := search()) is None and kind == "todo":  # before saying that all is done
            project.follow_content()
            name = search()
        return {"name": name}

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
        source = open_video(project.folder.file(name)) if fields.get("verdict") == "event" else None
        entry, warnings = Entry.checked(fields, source.duration_s if source else 0), []
        if source and not entry.audio_irrelevant and is_silent(source):
            entry = entry._replace(audio_irrelevant=True)
            warnings.append("The video is silent, so its audio was marked irrelevant.")
        if source and not entry.is_long_enough:
            warnings.append(f"An event under {SHORTEST_EVENT_S:g} s is left out of the export.")
        project.store.add(name, fingerprint, entry, replacing=fields.get("replacing", 0))
        return describe(name, entry.annotator) | {"warnings": warnings}


def _add_sound(app: Flask, project: Project, scratch: Path) -> None:
    sounds: FileCache[Json] = FileCache(scratch, ".wav", keep=8)
    shares: dict[str, float] = {}  # of each video that has been analysed

    def analysed(name: str) -> tuple[Path, Json]:
        def on_progress(share: float) -> None:
            shares[name] = share
            stop_if_given_up()

        def make(wav: Path) -> Json:
            on_progress(0)
            source = open_video(project.folder.file(name))
            if suggestion := audio_analysis.analyse(source, wav, on_progress):
                project.store.suggest(name, suggestion)
            return {
                "suggestion": suggestion and suggestion._asdict(),
                "is_silent": is_silent(source),
                "drawing": drawing_as_json(audio_analysis.draw(wav)),
            }

        return sounds.get((name, project.folder.fingerprint(name)), make)

    @app.get("/api/sound")
    def analysis() -> Json:
        return analysed(_video(project))[1]

    @app.get("/api/progress")
    def progress() -> Json:
        return {"share": shares.get(_video(project), 0)}

    @app.get("/media/plain")
    def plain_sound() -> BaseResponse:
        wav = PlainWav(open_video(project.folder.file(_video(project))))
        headers = {"Content-Length": str(wav.size), "Cache-Control": "no-store"}
        response = Response(wav, headers=headers, mimetype="audio/wav", direct_passthrough=True)
        return response.make_conditional(request, accept_ranges=True, complete_length=wav.size)

    @app.get("/media/sound")
    def sound() -> Response:
        return send_media(analysed(_video(project))[0], "audio/wav")
