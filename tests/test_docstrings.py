"""The examples in docstrings run, and every public function has one."""

import doctest
import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest
import soundfile

import bgmsep
from tests.helpers import RATE, make_media

PACKAGE = Path(bgmsep.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch, mixture, event, music):
    monkeypatch.chdir(tmp_path)
    sounds = {
        "in.wav": np.stack([mixture] * 2, 1),
        "song.mp3": music,
        "clips/1.wav": mixture,
        "sounds/dog/1.wav": event,
    }
    for name, sound in sounds.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, sound, RATE)
    make_media(tmp_path / "talk.mp4", mixture, video_s=10)
    failed, tried = doctest.testmod(importlib.import_module(module), extraglobs={"bgmsep": bgmsep, "np": np})
    assert tried
    assert not failed


def test_every_public_function_has_an_example():
    functions = [value for name in bgmsep.__all__ if inspect.isfunction(value := getattr(bgmsep, name))]
    assert [function.__name__ for function in functions if ">>>" not in (function.__doc__ or "")] == []
