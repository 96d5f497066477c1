"""The page's server, without a browser."""

import os
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, strategies as st
from werkzeug.exceptions import RequestTimeout

import bgmsep
from bgmsep import media, web
from bgmsep.cli.clean import clean
from bgmsep.ui import decoded, opened
from bgmsep.ui.edits import Edits
from bgmsep.ui.server import create_app
from bgmsep.ui.workspace import Workspace
from tests.helpers import COMMAND, RATE, assert_refused, make_media, run, visible_files


@pytest.fixture
def workspace(folder, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with closing(Workspace(scratch)) as made:
        yield made


@pytest.fixture
def client(workspace):
    app = create_app(workspace)
    client = app.test_client()
    client.get("/api/first", query_string={"token": app.config["TOKEN"]})
    return client


@pytest.fixture
def talk(workspace):
    return {"file": workspace.files.open(Path("talk.mp4")).key}


def drop(client, path, name=None):
    return client.put("/api/file", query_string={"name": name or path}, data=Path(path).read_bytes()).json


def export(client, query, **edits):
    status = client.post("/api/export", query_string=query, json=edits).json
    while status.get("state") == "running":
        threading.Event().wait(0.05)
        status = client.get("/api/export", query_string=query).json
    return status


def test_every_route_needs_the_token_and_a_browsers_address_works_once(client, talk):
    app = client.application
    for rule in app.url_map.iter_rules():
        for method in rule.methods:
            path = rule.rule.replace("<path:filename>", "page.js")
            assert app.test_client().open(path, method=method, query_string=talk).status_code == 403
    server = web.bind(0, app)
    server.server_close()
    address, first = "/?" + web.address_of(server, once=True).partition("?")[2], app.test_client()
    assert app.config["TOKEN"] not in address
    assert [first.head(address).status_code, first.get("/api/first").status_code] == [200, 200]
    assert app.test_client().get(address).status_code == 403


def test_only_opened_files_are_read_and_only_while_they_are_unchanged(client, talk, folder):
    assert client.get("/api/file", query_string=talk).json["duration_s"] == pytest.approx(16, abs=0.05)
    assert "no longer open" in client.get("/media/video", query_string={"file": "talk.mp4"}).json["error"]
    assert "no longer open" in export(client, talk | {"name": "a.wav"}, songs=["song.wav"])["error"]
    (folder / "song.wav").replace("talk.mp4")
    assert "changed" in client.get("/media/video", query_string=talk).json["error"]


marks = st.builds(
    lambda start, length, percent: (start, start + length, percent),
    st.integers(0, 12_000),
    st.integers(1, 9000),
    st.sampled_from([0, 35, 100]),
)


@given(st.lists(marks, max_size=4), st.sampled_from([0, 35, 100]), st.sampled_from(["a", "-o", "it's $(x) `y`; *"]))
def test_the_command_says_what_the_export_does_and_a_later_mark_wins(marked, rest, name):
    edits, source = Edits.checked({"marks": marked, "rest": rest}), opened.Opened("", Path(name), True, *[None] * 3)
    words = shlex.split(edits.command({}, source, Path(f"{name}.wav")))
    parsed = clean.make_context("clean", words[2:]).params
    assert (parsed["paths"], Path(parsed["output"])) == ((Path(name),), Path(f"{name}.wav"))
    said = bgmsep.Options(only=parsed["only"] or None, keep=parsed["keep"], strength=parsed["strength"])
    done, expected = bgmsep.Options(**edits.options({})), np.full(21_000, rest / 100)
    assert [one[:2] for one in said.ranges] == [one[:2] for one in done.ranges]
    for start, end, percent in marked:
        expected[start:end] = percent / 100
    for options in (said, done):
        steps = options.envelope(100, options.strength)
        found = steps.strengths[steps.edges.searchsorted(range(21_000), "right") - 1] if steps else options.strength
        assert (found == expected).all()


@pytest.mark.parametrize("edits", [[], {"marks": [[5, 5, 0]]}, {"marks": [[0, 1e999]]}, {"rest": 101}, {"songs": 1}])
def test_edits_that_make_no_sense_are_refused(client, talk, edits):
    assert "cannot be read" in client.post("/api/command", query_string=talk | {"name": "a"}, json=edits).json["error"]


def test_an_export_replaces_nothing_unasked_and_never_an_input(client, talk, folder):
    before = (folder / "song.wav").read_bytes()
    query = talk | {"name": "song.wav"}
    assert export(client, query) == {"state": "exists", "name": "song.wav", "unused": "song-2.wav"}
    assert "also an input" in export(client, talk | {"name": "talk.mp4", "replace": 1})["error"]
    assert "an input" in export(client, query | {"replace": 1}, songs=[drop(client, "song.wav")["key"]])["error"]
    for name in ("../out.wav", str(folder / "out.wav"), ""):
        assert "not a file's name" in export(client, talk | {"name": name})["error"]
    assert export(client, talk | {"name": "out.txt"})["message"].startswith("cannot write out.txt")

    soundfile.write("other.wav", bgmsep.synthetic.scene.music(5, seed=4), RATE)
    unheard = export(client, query | {"replace": 1}, songs=[drop(client, "other.wav")["key"]], marks=[[0, 99, 100]])
    assert (unheard["state"], "not heard" in unheard["message"]) == ("failed", True)
    assert (folder / "song.wav").read_bytes() == before
    assert export(client, query | {"replace": 1}, rest=0)["state"] == "done"
    assert soundfile.info("song.wav").channels == 2
    assert sorted(os.listdir()) == ["other.wav", "song.wav", "talk.mp4"]


def test_a_dropped_file_is_held_once_and_a_refused_one_not_at_all(client, workspace, folder, monkeypatch):
    assert drop(client, "talk.mp4") == drop(client, "talk.mp4")
    (folder / "notes.mp4").write_text("no video")
    assert drop(client, "notes.mp4")["error"].startswith("cannot read notes.mp4: ")
    assert "not a file's name" in drop(client, "song.wav", "../song.wav")["error"]
    monkeypatch.setattr(opened, "LONGEST_HOURS", 0.001)
    assert drop(client, "song.wav")["error"].startswith("song.wav lasts over")
    assert [Path(name).name for name in visible_files(workspace.scratch)] == ["talk.mp4"]


@pytest.mark.parametrize(("name", "channels", "rate"), [("a.mp3", 1, 8000), ("a.mkv", 6, 48_000), ("a.aac", 2, 32_000)])
def test_other_layouts_and_lengths_that_no_header_states(client, folder, mixture, name, channels, rate):
    sound = np.stack([soxr.resample(mixture[: 2 * RATE], RATE, rate)] * channels)
    make_media(folder / name, sound, rate=rate, codec="mp3" if name == "a.mp3" else "aac")
    query = {"file": drop(client, name)["key"], "piece": 0}
    facts = client.get("/api/file", query_string=query).json
    assert (facts["video"], facts["duration_s"]) == (None, pytest.approx(2, abs=0.1))
    samples = len(client.post("/api/sound", query_string=query, json={}).data) / 4 / 2 / facts["channels"]
    assert samples == pytest.approx(facts["duration_s"] * facts["rate"], abs=6)
    assert client.post("/api/picture", query_string=query, json={}).json["music"]


def test_a_stretch_ahead_of_the_decoder_is_read_from_the_file(folder, monkeypatch):
    monkeypatch.setattr(decoded, "_WAIT_WITHIN_S", 1)

    with closing(decoded.Decoded(media.AudioStream.open("song.wav"), folder)) as sound:
        late = sound.read(13 * RATE, 15 * RATE)
    assert np.array_equal(late, np.pad(media.read("song.wav")[0][:, 13 * RATE :], ((0, 0), (0, RATE))))


def test_work_is_skipped_for_a_request_that_was_given_up(client):
    ours, theirs = socket.socketpair()
    with ours, client.application.test_request_context(environ_base={"werkzeug.socket": ours}):
        with theirs, web.turn(threading.Lock()):
            pass
        with pytest.raises(RequestTimeout), web.turn(threading.Lock()):
            pass


def test_a_tone_is_drawn_at_its_level_and_time_whatever_the_rate():
    drawings = []
    for rate in (8000, 48_000):
        time_s = np.arange(rate) / rate
        tone = 0.1 * np.sin(2 * np.pi * 1010 * time_s) * (time_s >= 0.5)
        drawings.append(web.draw(tone[None].astype(np.float32), rate, columns=10)[0])
    assert [drawing[:, 0].tolist() for drawing in drawings] == [[0] * 5 + [255 - 2 * 40] * 5] * 2  # 40 dB from the top
    assert drawings[0][7, 1:].argmax() == drawings[1][7, 1:].argmax()


def test_the_command_opens_a_browser_without_showing_its_token_and_tidies_up(folder, monkeypatch):
    monkeypatch.setenv("BROWSER", "echo")
    with subprocess.Popen([*COMMAND, "ui", "talk.mp4", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        printed, given = server.stdout.readline().split()[1], server.stdout.readline().strip()
        assert list(folder.parent.glob("bgmsep-ui-*"))
        server.send_signal(signal.SIGTERM)
    assert printed.partition("=")[0] == given.partition("=")[0]
    assert printed != given
    assert not list(folder.parent.glob("bgmsep-ui-*"))


def test_the_command_refuses_a_file_that_it_cannot_read(folder):
    assert_refused(run("ui", "absent.mp4", "--no-browser"), "absent.mp4", "does not exist")
