import json

import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep.synthetic import scene
from tests.helpers import RATE, assert_refused, run, visible_files


@pytest.fixture
def folder(tmp_path, event):
    """One song after another under the event, and a third that is not there."""
    songs = {name: scene.music(8, seed) for seed, name in enumerate("abc", 5)}
    for name, song in songs.items():
        soundfile.write(tmp_path / f"{name}.mp3", song, RATE)
    (tmp_path / "clips").mkdir()
    music = np.concatenate([soundfile.read(tmp_path / f"{name}.mp3")[0][: 5 * RATE] for name in "ab"])
    soundfile.write(tmp_path / "clips/in.wav", event + music, RATE)
    return tmp_path


def test_each_reference_is_used(folder, event):
    result = run("clean", "clips/in.wav", "-o", "out.wav", "--reference", "a.mp3", "--reference", "b.mp3", cwd=folder)
    assert all(f'track "{name}.mp3"' in result.stdout for name in "ab")
    assert bgmsep.sdr(soundfile.read(folder / "out.wav")[0], event) > 20


def test_one_file_fails_when_no_reference_is_heard(folder):
    before, command = visible_files(folder), ["clean", "clips/in.wav", "-o", "out.wav", "--reference", "c.mp3"]
    assert_refused(run(*command, cwd=folder), "--all-music")
    assert visible_files(folder) == before
    assert "found music" in run(*command, "--all-music", cwd=folder).stdout


def test_a_folder_job_says_what_was_left_and_is_redone_for_all_music(folder):
    command = ["clean", "clips", "-o", "out", "--reference", "c.mp3"]
    assert "1 matched no reference, 1 with other music left in" in run(*command, cwd=folder).stdout
    np.testing.assert_array_equal(*(soundfile.read(folder / name / "in.wav")[0] for name in ("clips", "out")))
    assert json.loads((folder / "out/bgmsep-manifest.jsonl").read_text())["findings"]["other_music_spans"]
    assert "1 cleaned" in run(*command, "--all-music", cwd=folder).stdout
