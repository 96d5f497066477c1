"""What is made to be passed on holds no position, no absolute path and nothing hidden."""

import os
import re
from functools import partial
from pathlib import Path

import av
import pytest

import bgmsep
from bgmsep import Job, MediaError
from bgmsep.media import read
from bgmsep.media.demux import open_input
from bgmsep.report.page import Line, write_report
from tests.helpers import flash_time, halve, make_media, packets, real_music, run, stored_s, trim

RATE = 48000
MUSIC = real_music(RATE, 2, 3)
PLACE = "+12.3456+065.4321/"
clean = partial(bgmsep.clean_file, method=halve, prior=False, device="cpu")
make = partial(make_media, rate=RATE)


@pytest.mark.parametrize(
    "content",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["playlist.wav", "playlist.mp4", "playlist.m3u8"])
def test_a_playlist_does_not_bring_in_another_file(tmp_path, name, content):
    make(tmp_path / "other.ts", MUSIC, video_s=3)
    (tmp_path / name).write_text(content)
    for use in (clean, read, bgmsep.detect, lambda path: open_input(path).__enter__()):
        with pytest.raises(MediaError, match="not a playlist"):
            use(tmp_path / name)


@pytest.mark.parametrize("options", [{"format": "flac"}, {"format": "m4a"}, {"format": "mka"}, {"end_s": 1}], ids=str)
def test_the_position_stays_in_the_users_own_copy(tmp_path, options):
    tags = {"location": PLACE, "comment": f"taken at {PLACE}", "title": "Walk"}
    source = make(tmp_path / "a.mov", MUSIC, video_s=3, tags=tags, options={"movflags": "use_metadata_tags"})
    own = clean(source, save_music=True)
    assert PLACE.encode() in own.output.read_bytes()
    shared = clean(source, **options)
    assert {"location", "comment"} <= set(re.findall(r"\w+", str(shared.findings).partition("left out the tags")[2]))
    for path in (shared.output, own.music_output):
        with av.open(path) as file:
            assert "12.3456" not in str([file.metadata, *(stream.metadata for stream in file.streams)])
            assert file.metadata["title"] == "Walk"


def test_a_voice_memo_gives_its_position_to_no_other_kind_of_file(tmp_path):
    source = make(tmp_path / "a.m4a", MUSIC, tags={"location": PLACE, "comment": "Birds"})
    own, converted = clean(source, save_music=True), clean(source, format="flac")
    with av.open(own.output) as copy, av.open(own.music_output) as music, av.open(converted.output) as flac:
        assert ["location" in file.metadata for file in (copy, music, flac)] == [True, False, False]
        assert "Birds" in flac.metadata.values()


@pytest.mark.parametrize("track", [None, 1])
@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
def test_a_preview_holds_only_its_part_of_every_stream(tmp_path, extension, track):
    source = make(tmp_path / f"a.{extension}", MUSIC, MUSIC, video_s=3)
    assert stored_s(clean(source, start_s=1.5, end_s=2.5, track=track).output) == pytest.approx([1] * 3, abs=0.08)


def test_a_preview_goes_on_where_one_track_has_ended(tmp_path):
    source = make(tmp_path / "a.mp4", MUSIC, MUSIC[:, :RATE], video_s=3)
    for track in (None, 1):
        cleaned = clean(source, start_s=2, track=track, overwrite=True)
        assert stored_s(cleaned.output) == pytest.approx([1, 1], abs=0.08)
        assert "left out stream 2" in str(cleaned.findings)


@pytest.mark.parametrize("strength", [0, 1])
def test_what_was_trimmed_off_stays_hidden_or_is_removed(tmp_path, strength):
    source = trim(make(tmp_path / "whole.mp4", MUSIC, video_s=3, flash_s=2.6), tmp_path / "a.mp4", 2)
    copy = clean(source, strength=strength).output
    assert (packets(copy, video=0), flash_time(copy)) == (packets(source, video=0), pytest.approx(0.6))
    converted = clean(source, format="mkv", strength=strength)
    assert stored_s(converted.output) == pytest.approx([1, 1], abs=0.08)
    assert flash_time(converted.output) == pytest.approx(0.6)
    assert "encoded the video anew" in str(converted.findings)
    assert stored_s(clean(source, format="m4a", strength=strength).output) == pytest.approx([1], abs=0.08)


def test_a_trimmed_end_stays_hidden(tmp_path):
    source = make(tmp_path / "a.mp4", MUSIC, video_s=3, options={"movie_timescale": "1000"})
    first, *edits = source.read_bytes().split(b"elst")
    source.write_bytes(b"elst".join([first, *(edit[:8] + (1500).to_bytes(4) + edit[12:] for edit in edits)]))

    def frames(path):
        with av.open(path) as file:
            return len(list(file.decode(video=0)))

    assert frames(clean(source).output) == frames(clean(source, format="mkv").output) == frames(source) == 38


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("format", ["wav", "mp3", "ogg", "m4a"])
def test_nothing_is_more_open_than_its_input(tmp_path, format):
    make(tmp_path / "a.wav", MUSIC, codec="pcm_s16le").chmod(0o600)
    extras = ["--plot", "--report"] * (format == "wav")
    assert run("clean", "a.wav", "--format", format, "--save-music", *extras, cwd=tmp_path).returncode == 0
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600] * (3 + len(extras))


def test_a_report_holds_no_absolute_path(tmp_path):
    job = Job(tmp_path / "my clips/bad.wav", tmp_path / "out/bad.wav")
    error = f"cannot read {job.source}: see {Path(tmp_path, 'some banks', 'my.bank')} or {job.output}"
    write_report(
        tmp_path / "report.html", [Line("bad.wav", job, error=error), Line("gone.wav", job, 1, bgmsep.Findings())]
    )
    page = (tmp_path / "report.html").read_text()
    assert "cannot read bad.wav: see my.bank or bad.wav" in page
    assert "bad.wav does not exist" in page
    assert tmp_path.name not in page
