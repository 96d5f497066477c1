import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep.backend.devices import gpu_problem
from tests.helpers import RATE, assert_refused, run, visible_files


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from bgmsep.cli import cli; cli(['clean', '--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "--strength" in loaded
    assert not {"numpy", "scipy", "av", "numba", "torch", "cupy", "avel"} & set(loaded)


def test_the_demo_prints_what_its_files_show_and_can_run_twice(tmp_path):
    printed = float(re.search(r"improvement of ([\d.]+) dB", run("demo", cwd=tmp_path).stdout)[1])
    scored = run("score", "after.wav", "truth.wav", "--mixture", "before.wav", "--json", cwd=tmp_path / "bgmsep-demo")
    assert printed == pytest.approx(json.loads(scored.stdout)["si_sdr_improvement_db"], abs=0.06)
    assert printed > 8
    assert "bgmsep-demo-2" in run("demo", cwd=tmp_path).stdout


def test_options_reach_the_separator(wav):
    result = run(
        "clean",
        wav,
        "--method",
        "self-nmf",
        "--event",
        "0:2.2",
        "--event",
        "0:02.7-0:04",
        "--strength",
        ".5",
        "--no-prior",
    )
    assert "self-nmf found music" in result.stdout
    options = {"events": [(0, 2.2), (2.7, 4)], "strength": 0.5, "prior": False}
    expected = bgmsep.separate(soundfile.read(wav, dtype="float32")[0], RATE, "self-nmf", **options).foreground
    np.testing.assert_allclose(soundfile.read(wav.with_name("in.clean.wav"))[0], expected, atol=2**-15)


def test_a_long_file_is_the_same_on_any_number_of_cores(wav, mixture):
    soundfile.write(wav, np.tile(mixture, 6), RATE)
    for jobs in (1, 3):
        run("clean", wav, "-o", f"{jobs}.wav", "-j", jobs, cwd=wav.parent)
    assert wav.with_name("1.wav").read_bytes() == wav.with_name("3.wav").read_bytes() != wav.read_bytes()


@pytest.mark.parametrize("name", ["犬 が'吠\"える.WAV", "http:a.wav", "-dash.wav", "100%d $x.wav"])
def test_odd_names_work(wav, name):
    wav.rename(wav.with_name(name))
    assert run("clean", "--", name, cwd=wav.parent).returncode == 0
    assert wav.with_name(f"{name[:-4]}.clean{name[-4:]}").stat().st_size > 400_000


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("clean missing.wav", ["missing.wav", "does not exist"]),
        ("clean in.wav --method nope", ["self-nmf"]),
        ("clean in.wav --event 7:2", ["ends before"]),
        ("clean in.wav --event 2", ["2.0:7.5"]),
        ("clean in.wav --strength 50", ["0 (leave alone) to 1"]),
        ("clean in.wav -o in.wav --overwrite", ["also an input"]),
        ("clean in.wav -o out.txt", ["no sound format"]),
        ("clean in.wav --bank in.wav", ["not a bank"]),
        ("clean in.wav --from 3 --to 1", ["empty"]),
        ("clean --plot in.wav", ["after the inputs"]),
        ("bank build --events . -o in.wav --overwrite", ["my.bank"]),
        ("clean in.wav --nope", ["--nope"]),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(wav, arguments, words):
    assert_refused(run(*arguments.split(), cwd=wav.parent), *words)
    assert visible_files(wav.parent) == ["in.wav"]


@pytest.mark.skipif(not gpu_problem(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_explained(wav):
    assert_refused(run("clean", wav, "--device", "cuda"), "CuPy")
    assert "device: cpu (CuPy" in run("info").stdout


def test_a_full_disk_leaves_no_file(wav):
    resource = pytest.importorskip("resource", reason="needs POSIX limits")
    result = run("clean", wav, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert_refused(result, "cannot write", "in.clean.wav")
    assert visible_files(wav.parent) == ["in.wav"]


def test_detect_in_three_formats(wav, event):
    soundfile.write(wav.with_name("=cmd().wav"), event, RATE)
    wav.with_name("bad.wav").write_text("no")
    table, as_csv, as_json = (run("detect", ".", "--format", form, cwd=wav.parent) for form in ("table", "csv", "json"))
    assert_refused(table, "bad.wav")
    assert re.search(r"in.wav +yes +(0.9\d\d|1.000) +-?\d+ +5.0 +5.0 +0.0-5.0", table.stdout)
    rows = csv.DictReader(as_csv.stdout.splitlines())
    assert {row["path"]: row["haveBGM"] for row in rows} == {"./=cmd().wav": "0", "in.wav": "1"}
    assert [row["music_spans"] for row in json.loads(as_json.stdout)] == [[], [[0, 5]]]


def test_the_plot_shows_music_leaving(wav):
    from bgmsep import Job
    from bgmsep.report.figure import _levels

    assert run("clean", wav, "--plot").returncode == 0
    assert wav.with_name("in.clean.png").read_bytes().startswith(b"\x89PNG")
    (before, after, removed), duration_s = _levels(Job(wav, wav), wav.with_name("in.clean.wav"))
    bass = np.s_[20:70]  # only the music has any
    assert duration_s == 5
    assert after[bass].max() < before[bass].max() - 15
    assert removed[bass].max() == pytest.approx(before[bass].max(), abs=0.5)


def test_the_report_is_offline_and_shows_names_as_text(wav):
    clips = wav.parent / "clips"
    clips.mkdir()
    wav.rename(clips / "<script>$x$.wav")
    (clips / "<b>bad.wav").write_text("no")
    for _ in range(2):  # the second run refreshes the page from the manifest
        assert run("clean", "clips", "--report", cwd=wav.parent).returncode == 1
        page = (wav.parent / "cleaned/report.html").read_text()
        assert (page.count("<script>"), page.count("<b>"), page.count("<audio"), page.count("<img")) == (1, 0, 3, 1)
        assert "&lt;script&gt;$x$.wav" in page
        assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', page)) == {"data:"}
