import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """A folder with a file of each format, as version 0.1.0 wrote it. See make.py."""
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def read_back(released):
    """What that version read from them."""
    return json.loads((released / "read-back.json").read_text())
