"""`bgmsep ui`: its options."""

from pathlib import Path

import click

from bgmsep.cli.common import PATH, printable
from bgmsep.errors import InputError

_USUAL_PORT = 8766  # a browser keeps the edits by port, so on this one they outlast a restart


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Where exports go.  [default: beside FILE; the current folder for a dropped file]",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help=f"0 for any.  [default: {_USUAL_PORT}, if it is free]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def ui(file: Path | None, output: Path | None, port: int | None, no_browser: bool) -> None:
    """Look, listen and clean in a page in your browser."""
    import tempfile
    import threading
    import webbrowser
    from contextlib import closing

    from bgmsep.ui.server import create_app
    from bgmsep.ui.workspace import Workspace
    from bgmsep.web import address_of, bind

    with (
        tempfile.TemporaryDirectory(prefix="bgmsep-ui-", ignore_cleanup_errors=True) as scratch,
        closing(Workspace(Path(scratch), output)) as workspace,
    ):
        app = create_app(workspace, workspace.files.open(file) if file else None)
        try:
            server = bind(_USUAL_PORT if port is None else port, app)
        except InputError:
            if port is not None:
                raise
            server = bind(0, app)
        click.echo(printable(f"open {address_of(server)} in your browser; Ctrl-C stops"))
        if not no_browser:  # on a thread, as some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[address_of(server, once=True)], daemon=True).start()
        server.serve_forever()
