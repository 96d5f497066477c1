import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
import soundfile

from bgmsep import Bank, BgmsepError
from bgmsep.batch.manifest import Manifest
from bgmsep.support.processes import run_each
from tests.helpers import COMMAND, RATE, assert_refused, make_media, run, visible_files


@pytest.fixture
def root(tmp_path, mixture, event):
    (tmp_path / "clips/sub").mkdir(parents=True)
    soundfile.write(tmp_path / "clips/a.wav", mixture[: 3 * RATE], RATE)
    soundfile.write(tmp_path / "clips/sub/B.FLAC", event[: 5 * RATE], RATE, format="FLAC")
    make_media(tmp_path / "clips/sub/c.mp4", mixture[: 3 * RATE], video_s=3)
    for name in ("._a.wav", ".hidden.wav", "notes.txt"):
        (tmp_path / "clips" / name).write_text("not media")
    return tmp_path


@pytest.fixture
def many(tmp_path, mixture):
    (tmp_path / "clips").mkdir()
    for number in range(60):
        soundfile.write(tmp_path / f"clips/{number}.wav", mixture[number * 1000 :], RATE)
    assert run("clean", "clips", "-o", "expected", "-j", 1, cwd=tmp_path).returncode == 0
    return tmp_path


def clean(root, *options):
    return run("clean", "clips", "-o", "out", "-j", 1, *options, cwd=root)


def entries(folder):
    return {entry["output"]: entry for entry in map(json.loads, (folder / Manifest.NAME).read_text().splitlines())}


def contents(folder):
    return {name: (folder / name).read_bytes() for name in visible_files(folder)}


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_tree_is_mirrored_and_a_failure_does_not_stop_the_rest(root):
    (root / "clips/bad.mp4").write_text("no")
    result = clean(root, "-j", 2)
    assert_refused(result, "bad.mp4")
    assert "2 cleaned, 1 had no music, 1 failed" in result.stdout
    assert visible_files(root / "out") == ["a.wav", Manifest.NAME, "sub/B.FLAC", "sub/c.mp4"]
    found = entries(root / "out")
    assert (found["bad.mp4"]["status"], found["a.wav"]["format"]) == ("failed", 1)
    assert (found["a.wav"]["findings"]["methods"], found["a.wav"]["settings"]["method"]) == (["self-nmf"], "auto")


def test_a_rerun_redoes_only_what_changed(root, mixture):
    clean(root)
    os.utime(root / "clips/a.wav", (0, 0))
    assert "3 already done" in clean(root).stdout
    soundfile.write(root / "clips/a.wav", mixture[RATE : 4 * RATE], RATE)
    (root / "out/sub/c.mp4").unlink()
    assert "2 cleaned, 1 already done" in clean(root).stdout
    assert "already done" not in clean(root, "--strength", 0.5).stdout
    assert "already done" not in clean(root, "--strength", 0.5, "--save-music").stdout


@pytest.mark.parametrize("what", ["version", "prior", "bank"])
def test_a_new_version_prior_or_bank_redoes_everything(root, what):
    Bank.starter().save(root / "my.bank")
    clean(root, "--bank", "my.bank")
    if what == "bank":
        Bank.load(root / "my.bank").add(events={"new": root / "clips/sub/B.FLAC"})
    else:
        manifest = root / "out" / Manifest.NAME
        manifest.write_text(manifest.read_text().replace(f'"{what}": "', f'"{what}": "old'))
    assert "2 cleaned, 1 had no music\n" in clean(root, "--bank", "my.bank").stdout


def test_an_edited_output_is_safe(root):
    clean(root)
    (root / "out/a.wav").write_text("my edit")
    assert clean(root).returncode == 0
    for _ in range(2):
        assert_refused(clean(root, "--strength", 0.5), "a.wav was edited")
        assert (root / "out/a.wav").read_text() == "my edit"
    assert "1 cleaned, 2 already done" in clean(root, "--strength", 0.5, "--overwrite").stdout


def test_clashes_are_found_before_any_work(root):
    shutil.copy(root / "clips/a.wav", root / "clips/sub/c.wav")
    assert_refused(clean(root, "--format", "wav"), "would both become")
    assert_refused(run("clean", "clips", "-o", "clips", "--overwrite", cwd=root), "both the input and the output")
    (root / "out/sub").mkdir(parents=True)
    (root / "out/sub/c.mp4").write_text("mine")
    assert_refused(clean(root), "not from bgmsep")
    assert visible_files(root / "out") == ["sub/c.mp4"]


def test_another_folder_or_a_preview_does_not_replace_results(root, event):
    clean(root)
    before = (root / "out/a.wav").read_bytes()
    (root / "other").mkdir()
    soundfile.write(root / "other/a.wav", event, RATE)
    assert_refused(run("clean", "other", "-o", "out", cwd=root), "was made from")
    clean(root, "--to", 1)
    assert soundfile.info(root / "out/a.preview.wav").duration == 1
    assert (root / "out/a.wav").read_bytes() == before
    assert "3 already done" in run("clean", (root / "clips").rename(root / "moved"), "-o", "out", cwd=root).stdout


def test_outputs_are_never_inputs(root):
    run("clean", "clips/a.wav", "--save-music", cwd=root)
    for output in ("clips/one", "clips/one", "clips/two"):
        assert run("clean", "clips", "-o", output, "-j", 1, cwd=root).stdout.startswith("3 files")


def test_annotations_guide_each_file(root):
    (root / "clips.csv").write_text("sample_id;onset;offset;label;haveBGM\na;0,5;2;dog-bark;yes\nc;0;3;dog-bark;no\n")
    assert "1 not in the annotations" in clean(root, "--annotations", "clips.csv").stdout
    settings = entries(root / "out")["a.wav"]["settings"]
    assert (settings["events"], settings["label"], settings["has_music"]) == ([[0.5, 2]], "dog-bark", True)
    assert (root / "out/sub/c.mp4").read_bytes() == (root / "clips/sub/c.mp4").read_bytes()
    (root / "clips.csv").write_text("sample_id,haveBGM\nzzz,1")
    assert_refused(clean(root, "--annotations", "clips.csv"), "no row")


def test_two_runs_cannot_share_a_folder_and_a_newer_manifest_is_refused(root):
    with Manifest.held(root / "out"):
        assert_refused(clean(root), "another bgmsep")
    (root / "out" / Manifest.NAME).write_text('{"format": 2}\n')
    assert_refused(clean(root), "upgrade bgmsep")


def test_killed_and_rerun_equals_an_uninterrupted_run_on_other_workers(many):
    with subprocess.Popen([*COMMAND, "clean", "clips", "-o", "out", "-j", "2"], cwd=many) as job:
        wait_until(lambda: len(list(many.glob("out/*.wav"))) >= 10)
        job.kill()
    finished = list(many.glob("out/*.wav"))
    assert len(finished) < 60
    assert all(path.read_bytes() == (many / "expected" / path.name).read_bytes() for path in finished)
    with (many / "out" / Manifest.NAME).open("a") as manifest:
        manifest.write('{"format": 1, "inp')  # as if the kill had come mid-line
    assert f"{len(finished)} already done" in clean(many, "-j", 3).stdout
    assert contents(many / "out") == contents(many / "expected")


def die_on_three(number):
    return os._exit(9) if number == 3 else number * 2


def test_a_file_that_kills_its_worker_fails_alone():
    results = dict(run_each(die_on_three, range(12), jobs=2))
    assert isinstance(results.pop(3), BgmsepError)
    assert results == {number: number * 2 for number in range(12) if number != 3}


def test_thousands_of_files_are_fed_a_few_at_a_time():
    items = iter(range(-5000, 0))
    results = run_each(abs, items, jobs=2)
    next(results)
    assert next(items) < -4980
    assert sum(result == -item for item, result in results) == 4998


def test_a_dask_cluster_survives_a_killed_worker(many):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen(arguments, cwd=many, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start(sys.executable, "-m", "dask", "scheduler", "--port", str(port), *local)
        workers = [
            start(sys.executable, "-m", "dask", "worker", address, "--nthreads", "1", "--no-nanny", *local)
            for _ in range(2)
        ]
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        job = start(*COMMAND, "clean", "clips", "-o", "out", "--scheduler", address)
        wait_until(lambda: len(list(many.glob("out/*.wav"))) >= 10)
        workers[0].kill()
        assert job.poll() is None
        assert job.wait(120) == 0
    assert contents(many / "out") == contents(many / "expected")
