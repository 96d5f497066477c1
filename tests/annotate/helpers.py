"""Labelling without a browser."""

import csv
import os

import numpy as np

from avel.annotate import store
from avel.annotate.entries import Entry
from avel.annotate.project import Project
from avel.annotate.video_folder import Folder
from tests.helpers import RATE, make_media


def open_project(videos, second_share=0):
    folder = Folder(videos, follow_links=False)
    return Project(folder, folder.root / store.NAME, second_share)


def label(project, name, onset_s=1.0, offset_s=3.0, *, by="a", label="dog", verdict="event", **flags):
    entry = Entry(by, verdict, label, onset_s, offset_s, **flags) if verdict == "event" else Entry(by, verdict)
    earlier = project.entries(name).get(by)
    project.store.add(name, project.folder.fingerprint(name), entry, replacing=earlier.revision if earlier else 0)
    project.refresh()


def cut_off_video(path):
    """The first half of a download of 8 s."""
    make_media(
        path, np.random.default_rng(0).uniform(-0.5, 0.5, 8 * RATE), video_s=8, options={"movflags": "faststart"}
    )
    os.truncate(path, path.stat().st_size // 2)
    return path


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
