"""A web server for one user of this machine."""

import logging
import os
import secrets
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from bgmsep.errors import BgmsepError, InputError

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded_app(module: str, command: str) -> Flask:
    """An application that serves the `static/index.html` beside `module`, only to the holder of its token.

    It refuses other sites' requests, and answers a `BgmsepError` with {"error": message}. Messages name `command`.

    >>> bgmsep.web.guarded_app("bgmsep.ui.server", "bgmsep ui").test_client().get("/").status_code
    403
    """
    app = Flask(module)
    app.config.update(
        TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=100_000, TOKEN=secrets.token_hex(24), TICKETS=set()
    )
    app.register_blueprint(Blueprint("web", __name__, static_folder="static", static_url_path="/web"))

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"
        from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Origin", own) != own or (from_elsewhere and request.path != "/"):  # links may open "/"
            abort(403, f"only the page of `{command}` may ask for this")

    def cookie_name() -> str:
        return f"bgmsep-{request.host.partition(':')[2]}"  # a browser shares cookies between a host's ports

    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(), app.config["TOKEN"].encode())

    def brings_token() -> bool:
        given = request.args.get("token", "")
        return is_token(given) or given in app.config["TICKETS"]

    @app.before_request
    def require_token() -> None:
        if not brings_token() and not is_token(request.cookies.get(cookie_name(), "")):
            abort(403, f"open the whole address that `{command}` printed, with its token; then try once more")

    @app.after_request
    def add_headers(response: Response) -> Response:
        if brings_token():
            app.config["TICKETS"].discard(request.args["token"])
            response.set_cookie(cookie_name(), app.config["TOKEN"], httponly=True, samesite="Strict")
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(BgmsepError)
    @app.errorhandler(OSError)
    def report(error: Exception) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    return app


def bind(port: int, app: Flask) -> BaseWSGIServer:
    """A server that only this machine can reach. Port 0 takes any free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        with socket.create_server((_HOST, port)) as listener:
            return make_server(_HOST, listener.getsockname()[1], app, threaded=True, fd=listener.fileno())
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot use port {port}: {cause}; choose another with --port") from error


def address_of(server: BaseWSGIServer, *, once: bool = False) -> str:
    """With the token, which keeps the machine's other accounts out.

    With `once` it opens the page a single time. Give that to a browser's command line, which others can read.
    """
    assert isinstance(server.app, Flask)
    token = server.app.config["TOKEN"]
    if once:
        server.app.config["TICKETS"].add(token := secrets.token_hex(24))
    return f"http://{_HOST}:{server.port}/?token={token}"


def send_media(file: Path, mimetype: str) -> Response:
    """Answer with a file, or with the range of it that was asked for."""
    status = file.stat()
    return send_file(file.absolute(), mimetype, download_name="media", etag=f"{status.st_size}-{status.st_mtime_ns}")


@contextmanager
def turn(lock: threading.Lock) -> Iterator[None]:
    """Hold `lock` for costly work, unless the page gave up this request while it waited."""
    with lock:
        stop_if_given_up()
        yield


def stop_if_given_up() -> None:
    """End the current request if the page no longer waits for it."""
    connection = request.environ.get("werkzeug.socket")
    if connection and select.select([connection], [], [], 0)[0] and not connection.recv(1, socket.MSG_PEEK):
        abort(408, "the page no longer waits for this")
