"""A bank replaces only a bank, survives kills and threads, and knows when it is damaged."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile

from bgmsep import Bank, BankError, MediaError
from bgmsep.synthetic import scene
from tests.helpers import RATE, assert_refused, run

KILLED_ADDITION = """
import os, sys, bgmsep
bank = bgmsep.Bank.load(sys.argv[1])
bank._connection.execute("PRAGMA cache_size = 1")  # so that a short track reaches the file
bank.add(music=sys.argv[2], progress=lambda path: os._exit(9))
"""


@pytest.fixture
def root(tmp_path, event, music):
    """A short song, a short bark, and my.bank, which holds both."""
    soundfile.write(tmp_path / "song.wav", music[: 2 * RATE], RATE)
    soundfile.write(tmp_path / "bark.wav", event[:RATE], RATE)
    Bank.build(events={"dog": tmp_path / "bark.wav"}, music=tmp_path / "song.wav").save(tmp_path / "my.bank")
    return tmp_path


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        tables = ("classes", "sounds", "tracks", "prints", "sketches", "blocks")
        return [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


def drop_optional_tables(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("DROP TABLE checksums; DROP TABLE excerpts; VACUUM")


@pytest.mark.parametrize("name", ["song.wav", "new/../song.wav", "notes.txt", "labels.sqlite"])
def test_only_a_bank_is_replaced(root, name):
    (root / "notes.txt").write_text("mine")
    with closing(sqlite3.connect(root / "labels.sqlite")) as other:
        other.execute("CREATE TABLE entries (video)")
    before = (root / Path(name).name).read_bytes()
    with pytest.raises(MediaError, match="not a bank"):
        Bank.starter().save(root / name)
    assert_refused(run("bank", "build", "--music", "bark.wav", "-o", name, "--overwrite", cwd=root), "bank")
    assert (root / Path(name).name).read_bytes() == before


def test_a_loaded_bank_is_saved_after_its_file_was_replaced(root):
    loaded = Bank.load(root / "my.bank")
    Bank.starter().save(root / "my.bank")
    assert Bank.load(root / "my.bank").digest == Bank.starter().digest
    loaded.save(root / "my.bank")
    assert Bank.load(root / "my.bank").labels == ["dog"]


@pytest.mark.parametrize("afterwards", ["remove and build", "overwrite", "save", "load"])
def test_a_killed_addition_harms_no_bank(root, wav, afterwards):
    path = root / "my.bank"
    expected = Bank.load(path).digest if afterwards == "load" else Bank.build(music=root / "bark.wav").digest
    assert subprocess.run([sys.executable, "-c", KILLED_ADDITION, path, wav]).returncode == 9
    assert (root / "my.bank-journal").stat().st_size
    if afterwards == "remove and build":
        path.unlink()
    if afterwards == "save":
        Bank.build(music=root / "bark.wav").save(path)
    elif afterwards != "load":
        run("bank", "build", "--music", "bark.wav", "-o", path, "--overwrite", cwd=root)
    bank = Bank.load(path)
    bank.verify()
    assert bank.digest == expected


def test_threads_read_the_right_audio(root):
    for seed in range(3):
        soundfile.write(root / f"{seed}.flac", scene.music(4, seed + 1), RATE)
    music = Bank.build(music=sorted(root.glob("*.flac"))).music
    requests = [(track, start, 70_000) for track in music.tracks for start in (0, 60_000)]
    expected = [(music.audio(*request), music.mono_8k(*request)) for request in requests]

    def is_right(number):
        request, (audio, mono_8k) = requests[number % 6], expected[number % 6]
        return np.array_equal(music.audio(*request), audio) and np.array_equal(music.mono_8k(*request), mono_8k)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(1200)))


@pytest.mark.parametrize(("fill", "has_checksums"), [(b"\0", True), (b"\0", False), (b"\x55", True)])
def test_a_bank_that_lost_any_sector_is_named_as_damaged_or_is_whole(root, fill, has_checksums):
    path, damaged = root / "my.bank", root / "damaged.bank"
    if not has_checksums:
        drop_optional_tables(path)
    good, expected, messages = path.read_bytes(), contents(path), []
    for start in range(512, len(good), 512):
        damaged.write_bytes(good[:start] + fill * 512 + good[start + 512 :])
        try:
            Bank.load(damaged).verify()
        except BankError as error:
            messages.append(str(error))
        else:
            assert contents(damaged) == expected, start  # the sector was unused
    assert len(messages) > len(good) / 512 / 2
    assert all("damaged.bank is damaged" in message for message in messages)


def test_bank_info_reads_the_audio(root):
    content = (root / "my.bank").read_bytes()
    start = content.index(contents(root / "my.bank")[-1][0][-1][30_000:30_016])
    (root / "my.bank").write_bytes(content[:start] + bytes(16) + content[start + 16 :])
    assert_refused(run("bank", "info", "my.bank", cwd=root), "my.bank is damaged")


def test_a_bank_without_checksums_opens_and_grows(root, wav):
    digest = Bank.load(root / "my.bank").digest
    drop_optional_tables(root / "my.bank")
    bank = Bank.load(root / "my.bank")
    assert bank.digest == digest
    bank.add(events={"dog": wav}, music=wav)
    Bank.load(root / "my.bank").verify()
    assert (bank.sound_counts(), len(bank.tracks)) == ({"dog": 2}, 2)


def test_a_bank_opens_at_a_network_path(root, monkeypatch):
    """On Windows, //nas/share keeps its slashes when resolved, and its URI names a host, which SQLite refuses."""
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://nas{path}")
    assert Bank.load(f"/{root}/my.bank").labels == ["dog"]


@pytest.mark.usefixtures("usual_umask")
def test_a_bank_is_as_private_as_its_recordings_and_names_no_folder(root):
    secret = Path(shutil.copy(root / "bark.wav", root / "secret.wav"))
    secret.chmod(0o600)
    run("bank", "build", "--music", secret, "-o", "built.bank", cwd=root)
    Bank.load(root / "built.bank").save(root / "copy.bank")
    Bank.starter().save(root / "grown.bank")
    assert mode(root / "grown.bank") == 0o644
    Bank.load(root / "grown.bank").add(events={"secret": secret})
    in_memory = Bank.build(music=secret)
    secret.unlink()
    in_memory.save(root / "saved.bank")
    for name in ("built", "copy", "grown", "saved"):
        assert mode(root / f"{name}.bank") == 0o600, name
        assert os.fsencode(root) not in (root / f"{name}.bank").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_class_folder_that_is_not_utf8_gets_one_line(root):
    (folder := root / "sounds" / os.fsdecode(b"caf\xe9")).mkdir(parents=True)
    shutil.copy(root / "bark.wav", folder)
    assert_refused(run("bank", "build", "--events", "sounds", "-o", "new.bank", cwd=root), "caf", "UTF-8", "rename")
    assert not (root / "new.bank").exists()
