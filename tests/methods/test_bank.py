import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile

from bgmsep import Bank, BankError, Excerpt, MediaError, separate
from bgmsep.bank.bank import STARTER
from bgmsep.synthetic import scene
from tests.helpers import RATE, assert_refused, improvement, run


@pytest.fixture
def sounds(tmp_path, rng):
    """Class folders of barks and of hiss, and a folder with one track."""
    for folder in ("sounds/scene", "sounds/hiss", "tracks"):
        (tmp_path / folder).mkdir(parents=True)
    for seed in (1, 2):
        soundfile.write(tmp_path / f"sounds/scene/{seed}.wav", scene.event(5, seed, 32000), 32000)
    soundfile.write(tmp_path / "sounds/hiss/1.wav", np.diff(rng.normal(0, 0.1, RATE)), RATE)
    soundfile.write(tmp_path / "tracks/song.wav", scene.music(), RATE)
    return tmp_path


@pytest.fixture
def bank(sounds):
    return Bank.build(
        events={name: sounds / "sounds" / name for name in ("scene", "hiss")}, music=[sounds / "tracks/song.wav"]
    )


def test_a_saved_bank_stands_alone(bank, sounds, mixture):
    bank.save(sounds / "my?#%.bank")
    size = (sounds / "tracks/song.wav").stat().st_size
    (sounds / "tracks/song.wav").unlink()
    loaded = Bank.load(sounds / "my?#%.bank")
    assert (loaded.labels, loaded.digest) == (["hiss", "scene"], bank.digest)
    assert (sounds / "my?#%.bank").stat().st_size < size
    np.testing.assert_array_equal(*(separate(mixture, RATE, bank=b).foreground for b in (bank, loaded)))


def test_a_varied_class_keeps_each_of_its_sounds(tmp_path):
    tones = np.concatenate([np.sin(2 * np.pi * hz * np.arange(RATE) / RATE) / 2 for hz in (300, 600, 900)])
    soundfile.write(tmp_path / "tones.wav", tones, RATE)
    whole, cut = (
        set(Bank.build(events={"tone": [sound]}).templates["tone"].argmax(0))
        for sound in (tmp_path / "tones.wav", Excerpt(tmp_path / "tones.wav", 1, 2))
    )
    assert whole >= {28, 56, 84}  # bands are 10.8 Hz wide here
    assert cut == {56}


@pytest.mark.parametrize(("label", "used"), [(None, "scene"), ("scene", "scene"), ("hiss", "hiss"), ("cat", "scene")])
def test_the_class_is_reported_and_a_wrong_one_costs_little(bank, event, mixture, label, used):
    result = separate(mixture, RATE, "template-nmf", bank=bank, label=label)
    assert result.findings.labels == (used,)
    assert ("no class 'cat'" in str(result.findings)) == (label == "cat")
    baseline = improvement(separate(mixture, RATE, "self-nmf").foreground, mixture, event)
    assert improvement(result.foreground, mixture, event) > baseline - 0.7


def test_auto_uses_templates_only_if_they_match(sounds, mixture):
    for name, method in (("scene", "template-nmf"), ("hiss", "self-nmf")):
        bank = Bank.build(events={name: sounds / "sounds" / name})
        assert separate(mixture, RATE, bank=bank).findings.methods == (method,)


def test_an_addition_is_all_or_nothing_and_never_doubles(bank, sounds):
    bank.save(sounds / "my.bank")
    soundfile.write(sounds / "tracks/a-new.wav", scene.music(5, seed=3), RATE)
    (sounds / "tracks/z-broken.wav").write_text("not audio")
    with pytest.raises(MediaError, match="z-broken"):
        Bank.load(sounds / "my.bank").add(events={"new": sounds / "sounds/hiss"}, music=sounds / "tracks")
    assert Bank.load(sounds / "my.bank").digest == bank.digest
    (sounds / "tracks/z-broken.wav").unlink()
    Bank.load(sounds / "my.bank").add(events={"scene": sounds / "sounds/scene"}, music=sounds / "tracks")
    grown = Bank.load(sounds / "my.bank")
    assert [track.name for track in grown.tracks] == ["song.wav", "a-new.wav"]
    np.testing.assert_array_equal(grown.templates["scene"], bank.templates["scene"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 2", "upgrade bgmsep"),
        ("PRAGMA application_id = 0", "not a bank"),
        ("DROP TABLE tracks", "damaged"),
        ("UPDATE classes SET templates = x'00'", "damaged"),
        ("UPDATE blocks SET flac = x'0001'", "damaged"),
    ],
)
def test_a_damaged_or_newer_bank_is_named(bank, tmp_path, mixture, damage, message):
    bank.save(tmp_path / "my.bank")
    with closing(sqlite3.connect(tmp_path / "my.bank")) as connection, connection:
        connection.execute(damage)
    with pytest.raises(BankError, match=message):
        separate(mixture, RATE, bank=tmp_path / "my.bank")


@pytest.mark.parametrize("keep", [0, 50, 20_000])
def test_a_truncated_bank_is_named(tmp_path, keep):
    (tmp_path / "my.bank").write_bytes(STARTER.read_bytes()[:keep])
    with pytest.raises(BankError, match=r"my\.bank"):
        Bank.load(tmp_path / "my.bank")


def test_the_commands(sounds, wav):
    assert run("bank", "build", "--events", "sounds", "-o", "my.bank", cwd=sounds).returncode == 0
    assert_refused(run("bank", "build", "--events", "sounds", "-o", "my.bank", cwd=sounds), "exists")
    assert run("bank", "add", "my.bank", "--music", "tracks", cwd=sounds).returncode == 0
    listing = run("bank", "info", "my.bank", cwd=sounds).stdout
    assert "class scene: 24 templates from 2 recordings" in listing
    assert "track song.wav: 10 s" in listing
    assert 'track "song.wav" from 0.00 s' in run("clean", wav, "--bank", "my.bank", cwd=sounds).stdout


def test_annotations_give_only_music_free_training_rows(sounds):
    (sounds / "sounds/hiss/1.wav").rename(sounds / "sounds/3.wav")
    rows = ["sample_id,onset,offset,label,haveBGM,split", "1,0,2,dog,0,train", "2,0,5,saw,0,test", "3,0,1,hiss,1,train"]
    (sounds / "clips.csv").write_text("\n".join(rows))
    assert (
        run("bank", "build", "--events", "sounds", "--annotations", "clips.csv", "-o", "my.bank", cwd=sounds).returncode
        == 0
    )
    assert (
        Bank.load(sounds / "my.bank").digest
        == Bank.build(events={"dog": [Excerpt(sounds / "sounds/scene/1.wav", 0, 2)]}).digest
    )
