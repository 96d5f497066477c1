"""The scorers and the corpus's builder, on synthetic recordings in sources made here."""

import csv
import re
import shutil
import tarfile

import numpy as np
import pytest
import soundfile
import soxr

from bench import corpus, examples, mixtures, score, transcripts
from bench.gather import download
from bgmsep.synthetic import scene
from tests.manual import ROOT
from tests.test_gather import git

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

RATE = 16_000
TABLE = r"""
[[source]]
repository = "{root}/maker/sounds"
credit = "A. Recordist"
licence = "CC0"
pattern = '/\d+-(?P<label>[^/]+)/{name}$'
channels = 1
files = 3
events.validation."*" = '1-a'
events.everyday-validation.saw = '2-a'
events.train."*" = '1-.'

[[source]]
repository = "{root}/maker/songs"
licence = "CC BY"
seconds = 11
sung = ["A Singer"]
files = 2
music.validation."A Singer" = 'it-s-late'
music.validation."A Band" = 'home'

[[source]]
archive = "{root}/talk.tar.gz"
credit = "A. Reader"
licence = "CC BY"
pattern = '/{name}-\d+$'
rate = 16000
channels = 1
files = 1
events.validation.speech = '7'
"""


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    root = tmp_path_factory.mktemp("origin")
    recordings = {
        "maker/sounds/001 - Dog bark/1-A.wav": scene.event(2, 0, RATE),
        "maker/sounds/001 - Dog bark/1-B.wav": scene.event(2, 1, RATE),
        "maker/sounds/002 - Saw/2-A.wav": scene.event(5, 2, RATE),
        "maker/songs/A_Singer_-_It's_Late.flac": scene.music(13, 0, RATE),
        "maker/songs/Going Home.wav": scene.music(1, 1, RATE),
        "maker/songs/Home.wav": np.resize(scene.music(13, 2, RATE), download.MAX_BLOB_BYTES // 2),
        "talk/7-1.flac": scene.event(3, 3, RATE),
        "talk/77-1.flac": scene.event(1, 4, RATE),
    }
    for name, sound in recordings.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, sound, RATE)
    for repository in (root / "maker").iterdir():
        git(repository, "init", "--quiet")
        git(repository, "add", ".")
        git(repository, "commit", "--quiet", "--message=Recordings")
    with tarfile.open(root / "talk.tar.gz", "w:gz") as archive:
        archive.add(root / "talk", "talk")
    (root / "table.toml").write_text(TABLE.replace("{root}", root.as_uri()))
    return root


@pytest.fixture(scope="module")
def built(origin):
    corpus.main([str(origin / "corpus"), "--table", str(origin / "table.toml")])
    return mixtures.Corpus(origin / "corpus", "validation")


def test_the_corpus_holds_what_the_table_selects(built):
    with (built.folder / "manifest.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["path", "kind", "split", "label", "sung", "credit", "licence", "source"]
    assert [",".join(row[:-1]) for row in rows] == [
        "events/everyday-validation/saw/2-a.ogg,events,everyday-validation,saw,0,A. Recordist,CC0",
        "events/train/dog-bark/1-b.ogg,events,train,dog-bark,0,A. Recordist,CC0",
        "events/validation/dog-bark/1-a.ogg,events,validation,dog-bark,0,A. Recordist,CC0",
        "events/validation/speech/7.ogg,events,validation,speech,0,A. Reader,CC BY",
        "music/validation/a-band--home.ogg,music,validation,,0,A Band,CC BY",
        "music/validation/a-singer--it-s-late.ogg,music,validation,,1,A Singer,CC BY",
    ]
    formats = [(i.duration, i.samplerate, i.channels) for i in (soundfile.info(built.folder / r[0]) for r in rows)]
    assert formats == [(5, 44100, 1), (2, 44100, 1), (2, 44100, 1), (3, 16000, 1), (11, 44100, 2), (11, 44100, 2)]
    middle = soxr.resample(scene.music(13, 0, RATE)[RATE:-RATE], RATE, mixtures.RATE)
    assert score.sdr(mixtures.mono(*built.music(sung=True)), middle) > 15


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'1-a'", "'9-a'", "maker/sounds holds no recording named 9-a"),
        ("files = 3", "files = 4", "maker/sounds gave 3 recordings, not 4"),
        ("maker/sounds", "maker/absent", "fetch.*failed"),
        ("talk.tar.gz", "table.toml", "cannot read .*table.toml"),
        ("'7'", "'8'", "talk.tar.gz holds no recording named 8"),
    ],
)
def test_a_source_that_differs_from_the_table_gets_one_line(origin, tmp_path, old, new, message):
    (tmp_path / "table.toml").write_text((origin / "table.toml").read_text().replace(old, new))
    with pytest.raises(SystemExit, match=rf"\Aerror: .*{message}.*\Z"):
        corpus.main([str(tmp_path), "--table", str(tmp_path / "table.toml")])
    assert not (tmp_path / "manifest.csv").exists()


def test_a_corpus_is_not_built_over_another(origin, built):
    with pytest.raises(SystemExit, match="already holds a corpus"):
        corpus.main([str(built.folder), "--table", str(origin / "table.toml")])


def test_the_tables_counts_agree_with_its_names():
    for source in corpus.load():
        groups = [group for splits in (source.events, source.music) for group in splits.values()]
        names = " ".join(names for group in groups for names in group.values()).split()
        assert len(set(names)) == len(names)
        assert len(names) == source.files or any("+" in name for name in names), source.name


@pytest.mark.parametrize("kind", ["gap", "full", "stereo"])
def test_loud_clips_have_the_stated_levels_within_the_event(built, kind):
    clips = mixtures.loud_clips(built, kind, 6)
    levels = [mixtures.ratio_db(c.event[..., c.span], (c.mixture - c.event)[..., c.span]) for c in clips]
    np.testing.assert_allclose(levels, [-5, -5, 0, 0, 5, 5], atol=0.01)
    assert [clip.label for clip in clips] == ["dog-bark", "speech"] * 3
    assert {clip.mixture.shape for clip in clips} == {(2,) * (kind == "stereo") + (mixtures.LENGTH,)}


def test_an_improvement_counts_only_the_events_span(built):
    clips = mixtures.loud_clips(built, "gap", 2)

    def mute_the_rest(clip):
        return np.pad(clip.mixture[clip.span], (clip.span.start, mixtures.LENGTH - clip.span.stop))

    np.testing.assert_array_equal(score.improvements(mute_the_rest, clips), np.zeros((2, 2)))
    np.testing.assert_allclose(score.improvements(lambda clip: 0.5 * clip.mixture, clips)[0], 0, atol=1e-4)
    tenth = score.improvements(lambda clip: clip.event + 0.1 * (clip.mixture - clip.event), clips)
    np.testing.assert_allclose(tenth, 20, atol=0.3)


def test_rows_are_scored_or_say_what_the_corpus_lacks(built, capsys):
    rows = ["marked-gap", "sung", "vlog-stereo", "room", "reference-spares"]
    score.main([*rows, "--corpus", str(built.folder), "--split", "validation", "--clips", "1"])
    *scored, lacking = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in scored] == rows[:-1]
    assert all(float(re.search(r"(\S+) dB", line)[1]) > 1 for line in scored), scored
    assert re.fullmatch("reference-spares not scored: .*split=instruments", lacking)


def test_recordings_with_pauses_last_a_minute_and_rest_now_and_then(built, monkeypatch):
    monkeypatch.setattr(built, "everyday", built.events)
    monkeypatch.setattr(built, "music", lambda tracks=built.music: 2 * tracks())
    (clip,) = examples.recordings_with_pauses(built, 1)
    assert clip.mixture.shape == (60 * mixtures.RATE,)
    assert np.mean(clip.event == 0) > 0.1


def test_a_missing_corpus_names_the_command_that_builds_one(tmp_path):
    with pytest.raises(SystemExit, match=r"python -m bench\.corpus"):
        score.main(["--corpus", str(tmp_path)])


def test_the_docs_name_every_row():
    page = (ROOT / "docs/measurements.md").read_text("utf-8")
    assert [row for rows in score.GROUPS.values() for row in rows if f"`{row}`" not in page] == []


@pytest.mark.parametrize(
    ("heard", "errors"),
    [("It's a dog, barking.", 0), ("its a dog barking", 1), ("a dog", 2), ("oh it's a barking cat", 3), ("", 4)],
)
def test_word_errors(heard, errors):
    assert transcripts.word_errors(transcripts.words("it's a DOG barking"), transcripts.words(heard)) == errors


def test_errors_are_counted_against_the_transcript_of_the_speech_alone(built):
    heard = iter(["a b c d", "x x x x", "a b c x", "a b", "a b c d", "a b c d", "a b c d e"])
    counts = transcripts.count_errors(built, 1, lambda audio: next(heard))
    assert list(transcripts.table(counts))[1:] == [
        "| 0 dB | 100.0 [100.0, 100.0] | 25.0 [25.0, 25.0] | -75.0 [-75.0, -75.0] | 75.0 [75.0, 75.0] |",
        "| 10 dB | 50.0 [50.0, 50.0] | 0.0 [0.0, 0.0] | -50.0 [-50.0, -50.0] | 100.0 [100.0, 100.0] |",
        "| 20 dB | 0.0 [0.0, 0.0] | 25.0 [25.0, 25.0] | 25.0 [25.0, 25.0] | undefined |",
    ]


def test_intervals_resample_whole_utterances_in_pairs():
    _, row, *_ = transcripts.table(np.array([[[10, 2, 1], [10, 8, 7]]] * 3))
    assert row == "| 0 dB | 50.0 [20.0, 80.0] | 40.0 [10.0, 70.0] | -10.0 [-10.0, -10.0] | 20.0 [12.5, 50.0] |"
