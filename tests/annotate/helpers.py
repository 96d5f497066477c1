"""Labelling without a browser, and running the real server."""

import csv
import re
import subprocess
import sys
from contextlib import contextmanager

from avel.annotate import store
from avel.annotate.entries import Entry
from avel.annotate.project import Project
from avel.annotate.video_folder import Folder


def open_project(videos, second_share=0):
    folder = Folder(videos, follow_links=False)
    return Project(folder, folder.root / store.NAME, second_share)


def label(project, name, onset_s=1.0, offset_s=3.0, *, by="a", label="dog", verdict="event", **flags):
    entry = Entry(by, verdict, label, onset_s, offset_s, **flags) if verdict == "event" else Entry(by, verdict)
    earlier = project.entries(name).get(by)
    project.store.add(name, project.folder.fingerprint(name), entry, replacing=earlier.revision if earlier else 0)
    project.refresh()


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def serving(*arguments, cwd=None):
    """The address of `avel annotate`, which is then killed with no chance to tidy up."""
    command = [sys.executable, "-m", "avel", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            server.kill()
