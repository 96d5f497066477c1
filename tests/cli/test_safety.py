"""Nothing is lost, nothing stale is kept, and nothing private is opened up."""

import csv
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import soundfile

import bgmsep
from bgmsep import BgmsepError, Options, Separator
from bgmsep.batch import folder_job, plan
from bgmsep.batch.manifest import Manifest
from bgmsep.cli.notes import NoteSummary
from bgmsep.support import files, processes
from tests.helpers import COMMAND, RATE, assert_refused, run


@pytest.fixture
def root(tmp_path, mixture):
    """Two different recordings of one name, in clips/ and clips/sub/."""
    (tmp_path / "clips/sub").mkdir(parents=True)
    soundfile.write(tmp_path / "clips/a.wav", mixture[: 2 * RATE], RATE)
    soundfile.write(tmp_path / "clips/sub/a.wav", mixture[2 * RATE : 4 * RATE], RATE)
    return tmp_path


def clean(root, *options):
    return run("clean", "clips", "-o", "out", "-j", 1, *options, cwd=root)


def run_batch(root, *, overwrite=False):
    """The folder job in this process. Gives the result of each file that was due."""
    jobs = plan.plan([root / "clips"], root / "out", Options(overwrite=overwrite))
    with Manifest.held(root / "out") as manifest:
        batch = folder_job.FolderJob(jobs, manifest)
        return [result for _, result in batch.run(jobs=1)]


def originals(root):
    return [(root / name).read_bytes() for name in ("clips/a.wav", "clips/sub/a.wav")]


def rewrite_manifest(root, change):
    entries = [json.loads(line) for line in (root / "out" / Manifest.NAME).read_text().splitlines()]
    for entry in entries:
        change(entry)
    (root / "out" / Manifest.NAME).write_text("".join(json.dumps(entry) + "\n" for entry in entries))


@pytest.mark.parametrize(
    "arguments",
    [
        "clips/a.wav -o clips/new/../a.wav",
        "clips/a.wav -o link/a.wav",
        "clips/a.wav -o link/",
        "clips/a.wav -o clips/sub/a.wav --reference link/sub/a.wav",
        "clips -o clips/sub",
        "clips -o link/sub",
        "clips -o link",
        "clips -o new/../clips",
        "clips -o deep/..",
        "clips -o shadow",
    ],
)
def test_no_spelling_replaces_an_original(root, arguments):
    (root / "link").symlink_to("clips")
    (root / "deep").symlink_to("clips/sub")
    (root / "shadow").mkdir()
    (root / "shadow/sub").symlink_to("../clips/sub")
    before = originals(root)
    assert_refused(run("clean", *arguments.split(), "--overwrite", cwd=root), "input")
    assert originals(root) == before


def test_an_original_in_an_old_output_folder_is_kept(root):
    (root / "clips/sub" / Manifest.NAME).touch()
    before = originals(root)
    assert_refused(run("clean", "clips", "-o", "clips/sub", "--overwrite", cwd=root), "also an input")
    assert originals(root) == before


def test_two_outputs_that_turn_out_to_be_one_file_do_not_replace_each_other(root, monkeypatch):
    """As where case is ignored: the names differ until the files exist."""
    check = folder_job.check_distinct

    def check_then_merge_folders(*arguments):
        check(*arguments)
        (root / "out/sub").symlink_to(".")

    monkeypatch.setattr(folder_job, "check_distinct", check_then_merge_folders)
    first, second = run_batch(root, overwrite=True)
    assert first.output == root / "out/a.wav"
    assert "would both become" in str(second)
    assert Manifest(root / "out").owns(first.output)


def test_an_input_replaced_during_the_job_is_redone(root, monkeypatch):
    write_drafts = folder_job.write_drafts

    def write_then_replace(job, separator, **options):
        written = write_drafts(job, separator, **options)
        if job.source == root / "clips/a.wav":
            shutil.copy(root / "clips/sub/a.wav", job.source)
        return written

    with monkeypatch.context() as patch:
        patch.setattr(folder_job, "write_drafts", write_then_replace)
        assert "changed while" in str(run_batch(root)[0])
    assert len(run_batch(root)) == 1
    assert (root / "out/a.wav").read_bytes() == (root / "out/sub/a.wav").read_bytes()


def test_a_touched_input_is_hashed_once(root, monkeypatch):
    run_batch(root)
    os.utime(root / "clips/a.wav", (0, 0))
    hashed = []
    monkeypatch.setattr(folder_job, "digest", lambda path: hashed.append(path) or files.digest(path))
    assert run_batch(root) == run_batch(root) == []
    assert hashed == [root / "clips/a.wav"]


def test_a_job_removes_only_its_own_drafts(root):
    def draft_of(folder):
        with files.drafts_owned_by(Manifest(folder).draft_owner):
            return files.draft_beside(root / "out/inner/x.wav", like=())

    killed, inner = draft_of(root / "out"), draft_of(root / "out/inner")
    single = files.draft_beside(root / "out/x.wav", like=())
    run_batch(root)
    assert (killed.exists(), inner.exists(), single.exists()) == (False, True, True)


def test_a_new_revision_of_the_algorithm_redoes_everything(root, monkeypatch):
    run_batch(root)
    assert run_batch(root) == []
    monkeypatch.setattr(bgmsep, "ALGORITHM_REVISION", bgmsep.ALGORITHM_REVISION + 1)
    assert [type(result) for result in run_batch(root)] == [bgmsep.Cleaned] * 2


def test_an_edited_plugin_has_another_identity(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(__name__="mine", __file__=tmp_path / "mine.py"))
    separator, identities = Separator(), []
    separator.method = SimpleNamespace(__module__="mine")
    for source in ("floor = 1", "floor = 2"):
        (tmp_path / "mine.py").write_text(source)
        identities.append(separator.identity())
    assert identities[0] != identities[1]


def test_a_manifest_without_a_revision_still_vouches_for_its_outputs(root):
    def as_first_released(entry):
        del entry["settings"]["revision"], entry["settings"]["plugin"], entry["input_stamp"][3:]

    run_batch(root)
    rewrite_manifest(root, as_first_released)
    (root / "out/sub/a.wav").write_text("my edit")
    redone, edited = run_batch(root)
    assert redone.output == root / "out/a.wav"
    assert "was edited" in str(edited)
    assert (root / "out/sub/a.wav").read_text() == "my edit"


def test_a_manifest_row_that_lacks_any_key_is_named_as_damaged(root):
    run_batch(root)
    whole = json.loads((root / "out" / Manifest.NAME).read_text().splitlines()[0])
    rows = [{name: value for name, value in whole.items() if name != key} for key in whole]
    for row in [*rows, whole | {"findings": {}}, whole | {"written": {}}, whole | {"input": None}, [], 7]:
        (root / "out" / Manifest.NAME).write_text(json.dumps(row) + "\n")
        with pytest.raises(BgmsepError, match="damaged: line 1"):
            run_batch(root)


@pytest.mark.usefixtures("usual_umask")
def test_what_is_made_from_a_private_input_is_private(root):
    assert clean(root, "--plot").returncode == 0
    assert stat.S_IMODE((root / "out" / Manifest.NAME).stat().st_mode) == 0o644
    shutil.copy(root / "clips/a.wav", root / "clips/secret.wav")
    (root / "clips/secret.wav").chmod(0o600)
    clean(root, "--plot")
    run("clean", "clips/secret.wav", "--plot", cwd=root)
    for name in (f"out/{Manifest.NAME}", "out/secret.png", "clips/secret.clean.png"):
        assert stat.S_IMODE((root / name).stat().st_mode) == 0o600, name


@pytest.mark.parametrize("inputs", ["clips", "clips/sub", "clips/sub/a.wav"])
def test_a_row_that_could_mean_two_files_is_refused(root, inputs):
    (root / "clips/rows.csv").write_text("path,haveBGM\na.wav,0\n")
    result = run("clean", inputs, "-o", "out/", "--annotations", "clips/rows.csv", cwd=root)
    assert_refused(result, "'a.wav' could be", "clips/a.wav", "sub/a.wav")


@pytest.mark.parametrize("spelling", ["../clips", "..", "{root}/clips", "../link"])
def test_what_detect_prints_is_accepted_as_annotations(root, event, spelling):
    (root / "here").mkdir()
    (root / "link").symlink_to("clips")
    soundfile.write(root / "clips/sub/a.wav", event, RATE)
    listing = run("detect", spelling.format(root=root), "--format", "csv", "-j", 1, cwd=root / "here").stdout
    (root / "here/found.csv").write_text(listing)
    assert (
        run("clean", "../clips", "-o", "out", "--annotations", "found.csv", "-j", 1, cwd=root / "here").returncode == 0
    )
    entries = map(json.loads, (root / "here/out" / Manifest.NAME).read_text().splitlines())
    assert {e["output"]: e["settings"]["has_music"] for e in entries} == {"a.wav": True, "sub/a.wav": False}


def test_any_name_can_be_printed_to_a_cp1252_console(root):
    (root / "clips/a.wav").rename(root / "clips/狗叫.wav")

    def printed(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output([*COMMAND, *arguments, "clips/狗叫.wav"], cwd=root, env=environment)

    (row,) = csv.DictReader(printed("detect", "--format", "csv").decode("utf-8").splitlines())
    assert row["path"] == "clips/狗叫.wav"
    assert rb"\u72d7\u53eb.wav" in printed("detect")
    assert rb"\u72d7\u53eb.clean.wav" in printed("clean")


def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch):
    sizes = []
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(processes, "ProcessPoolExecutor", lambda jobs, *_: sizes.append(jobs) or ThreadPoolExecutor(1))
    assert dict(processes.run_each(abs, [-1, -2], jobs=128)) == {-1: 1, -2: 2}
    assert sizes == [61]


def test_a_folder_job_prints_its_notes(root):
    (root / "rows.csv").write_text("path,haveBGM\nclips/a.wav,0\nsub/a.wav,0\n")
    printed = clean(root, "--annotations", "rows.csv").stdout
    assert "note: a.wav: marked as having no music (and the like in 1 more)\n" in printed


def test_notes_stay_brief_and_hide_no_kind():
    summary = NoteSummary()
    for number in range(1000):
        summary.add(f"{number}.mov", [f"lowered by {number / 7:.2f} dB", f"{number}x.music.wav: left out ac3"])
    summary.add("7.mov", ["left out stream 3 (data, mebx)"])
    assert list(summary.lines()) == [
        "note: 0.mov: 0x.music.wav: left out ac3 (and the like in 999 more)",
        "note: 0.mov: lowered by 0.00 dB (and the like in 999 more)",
        "note: 7.mov: left out stream 3 (data, mebx)",
    ]
