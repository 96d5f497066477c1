import io
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import soundfile
import soxr

import bgmsep
from avel.annotate import server
from bgmsep.synthetic import scene
from bgmsep.web import FileCache, bind
from tests.annotate.helpers import cut_off_video, label, open_project
from tests.helpers import RATE, make_media

FIRST = {"video": "dog/0.mp4", "annotator": "a"}
EVENT = {"verdict": "event", "label": "dog", "onset_s": 1, "offset_s": 3, "has_music": True, "audio_irrelevant": False}


@pytest.fixture
def project(videos):
    return open_project(videos)


@pytest.fixture
def client(project, tmp_path):
    return admitted(server.create_app(project, "a", tmp_path))


def admitted(app):
    client = app.test_client()
    client.get("/api/folder", query_string={"token": app.config["TOKEN"]})
    return client


def save(client, headers=None, **changes):
    fingerprint = client.get("/api/video", query_string=FIRST).json["fingerprint"]
    entry = EVENT | {"annotator": "a", "fingerprint": fingerprint, "replacing": 0} | changes
    return client.post("/api/video", query_string=FIRST, json=entry, headers=headers)


def test_it_listens_on_this_machine_only_and_names_a_port_in_use(client):
    with closing(bind(0, client.application).socket) as listener:
        host, port = listener.getsockname()
        assert (listener.family, host) == (socket.AF_INET, "127.0.0.1")
        with pytest.raises(bgmsep.InputError, match=f"port {port}.*--port"):
            bind(port, client.application)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(client, project, headers):
    assert client.get("/media/video", query_string=FIRST, headers=headers).status_code in (400, 403)
    assert save(client, headers).status_code in (400, 403)
    assert project.store.entries_after(0) == []
    assert save(client, {"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}).status_code == 200


@pytest.mark.parametrize("token", [{}, {"token": "guess"}, {"token": "é"}])
def test_nothing_is_served_or_saved_without_the_token(client, project, token):
    stranger = client.application.test_client()
    for route in ("/", "/api/folder", "/api/video", "/media/video", "/media/sound"):
        assert stranger.get(route, query_string=FIRST | token).status_code == 403
    assert stranger.post("/api/video", query_string=FIRST | token, json=EVENT).status_code == 403
    assert project.store.entries_after(0) == []


def test_only_the_folders_videos_are_served_and_in_ranges(client, videos, originals):
    with client.get("/media/video", query_string=FIRST, headers={"Range": "bytes=10-29"}) as part:
        assert (part.status_code, part.data) == (206, (videos / "dog/0.mp4").read_bytes()[10:30])
    outside = originals / "dog/1.mp4"
    (videos.parent / "beside.mp4").write_bytes(outside.read_bytes())
    for name in ("../beside.mp4", str(outside), "avel-labels.sqlite"):
        for route in ("video", "sound", "preview"):
            assert client.get(f"/media/{route}", query_string={"video": name}).status_code == 404
    (videos / "dog/0.mp4").unlink()
    (videos / "dog/0.mp4").symlink_to(outside)
    assert client.get("/media/video", query_string=FIRST).status_code == 400


def test_of_several_tabs_saving_at_once_one_wins_and_no_entry_is_lost(client, project):
    with ThreadPoolExecutor(4) as tabs:
        answers = list(tabs.map(lambda n: save(admitted(client.application), offset_s=2 + n / 10), range(4)))
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
    assert save(client, annotator="A ").status_code == 409
    assert save(client, replacing=1, offset_s=4).json["own"]["offset_s"] == 4
    assert len(project.store.entries_after(0)) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"onset_s": 3}, "start before it ends"),
        ({"offset_s": 5}, "within 0 to 4.00 s"),
        ({"offset_s": float("nan")}, "start before it ends"),
        ({"onset_s": None}, "no boundaries"),
        ({"label": " "}, "the class is missing"),
        ({"annotator": "\x1b"}, "your name"),
        ({"has_music": "no"}, "incomplete"),
        ({"fingerprint": "another file's"}, "has been replaced"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(client, project, change, message):
    assert message in save(client, **change).json["error"]
    assert project.store.entries_after(0) == []


def test_a_second_annotator_sees_the_first_entry_only_after_answering(client):
    save(client)
    assert client.get("/api/video", query_string=FIRST | {"annotator": "b"}).json["others"] == []
    skipped = save(client, annotator="b", verdict="skip").json
    assert skipped["others"] == []
    answered = save(client, annotator="b", replacing=skipped["own"]["revision"]).json
    assert [entry["annotator"] for entry in answered["others"]] == ["a"]


def test_the_outcome_is_told_only_after_answering(client):
    save(client)
    assert save(client, annotator="b", offset_s=4).json["differences"] == ["the end"]
    unanswered = client.get("/api/video", query_string=FIRST | {"annotator": "c"}).json
    assert (unanswered["state"], unanswered["differences"]) == ("disputed", [])
    assert save(client, annotator="c", offset_s=3.8).json["settled"]["offset_s"] == 3.9
    assert client.get("/api/video", query_string=FIRST | {"annotator": "d"}).json["settled"] is None


def test_saving_the_same_again_adds_nothing(client, project):
    assert [save(client).status_code for _ in range(2)] == [200, 200]
    assert len(project.store.entries_after(0)) == 1


def test_what_the_export_would_change_is_said_on_saving(client, videos):
    assert save(client, onset_s=2.01).json["warnings"] == ["An event under 1 s is left out of the export."]
    assert save(client, onset_s=0.13, offset_s=1.13, replacing=1).json["warnings"] == []
    make_media(videos / "dog/0.mp4", np.zeros(4 * RATE), video_s=4)
    muted = save(client).json
    assert (muted["own"]["audio_irrelevant"], "silent" in muted["warnings"][0]) == (True, True)
    cut_off_video(videos / "dog/0.mp4")
    assert "within 0 to 3." in save(client, onset_s=5, offset_s=7).json["error"]
    assert client.get("/api/video", query_string=FIRST).json["stated_s"] == 8


def test_a_video_replaced_while_the_server_runs_is_no_longer_done(client, project, videos):
    for name in project.folder.names:
        label(project, name)
    make_media(videos / "saw/4.mp4", video_s=1)
    assert client.get("/api/find", query_string={"annotator": "a", "kind": "todo"}).json["name"] == "saw/4.mp4"
    make_media(videos / "dog/0.mp4", video_s=2)
    replaced = client.get("/api/video", query_string=FIRST).json
    assert (replaced["is_replaced"], replaced["own"]) == (True, None)
    assert replaced["progress"] == {"settled": 4, "unlabelled": 2}


def test_the_plain_sound_is_served_in_ranges_without_an_analysis(client, videos):
    make_media(videos / "dog/0.mp4", scene.music(6), codec="alac", video_s=7)
    whole = client.get("/media/plain", query_string=FIRST).data
    sound, rate = soundfile.read(io.BytesIO(whole))
    expected = np.pad(bgmsep.media.read_mono(videos / "dog/0.mp4", rate), (0, rate))
    np.testing.assert_allclose(sound, expected, atol=1e-4)
    for start in (10, 10 * rate + 1, 13 * rate + 1):
        part = client.get("/media/plain", query_string=FIRST, headers={"Range": f"bytes={start}-"})
        assert (part.status_code, part.data == whole[start:]) == (206, True)
    assert client.get("/api/progress", query_string=FIRST).json == {"share": 0}


def test_an_analysis_stops_part_way_when_the_page_gives_it_up(client, monkeypatch):
    def analyse(video, wav, on_progress):
        on_progress(0.25)
        theirs.close()
        on_progress(0.5)
        on_progress(0.75)

    monkeypatch.setattr(server.audio_analysis, "analyse", analyse)
    ours, theirs = socket.socketpair()
    with ours:
        assert client.get("/api/sound", query_string=FIRST, environ_base={"werkzeug.socket": ours}).status_code == 408
    assert client.get("/api/progress", query_string=FIRST).json == {"share": 0.5}


def test_a_suggestion_is_stored_apart_and_labels_nothing(client, project):
    suggestion = client.get("/api/sound", query_string=FIRST).json["suggestion"]
    assert suggestion == pytest.approx({"onset_s": 1, "offset_s": 3, "has_music": True}, abs=0.49)
    with closing(sqlite3.connect(project.store.path)) as database:
        assert database.execute("SELECT video, onset_s FROM suggestions").fetchall() == [
            ("dog/0.mp4", suggestion["onset_s"])
        ]
    assert client.get("/api/video", query_string=FIRST).json["progress"] == {"unlabelled": 6}


def test_the_sounds_second_channel_is_the_cleaned_one(client):
    with client.get("/media/sound", query_string=FIRST) as answer:
        sound, rate = soundfile.read(io.BytesIO(answer.data))
    original, cleaned = sound[: rate // 2].T  # only music plays here
    assert len(sound) == 4 * rate
    assert bgmsep.si_sdr(original, soxr.resample(scene.music(4), RATE, rate)[: rate // 2]) > 15
    assert cleaned.std() < 0.3 * original.std()


def test_scratch_files_are_made_once_and_the_oldest_removed(tmp_path):
    scratch, made = FileCache(tmp_path, ".wav", keep=2), []
    for key in "abaca":
        scratch.get(key, lambda file, key=key: made.append(key) or file.write_text(key))
    assert (made, sorted(file.read_text() for file in tmp_path.iterdir())) == (["a", "b", "c"], ["a", "c"])


def test_neither_command_imports_torch():
    code = "import sys, avel.cli, avel.annotate.server, avel.annotate.export; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
