"""Files as cameras, recorders, browsers and broken downloads leave them."""

import struct
from functools import partial

import av
import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep import Job, MediaError, Options
from bgmsep.media import read
from bgmsep.report.comparison import RATE as REPORT_RATE, side_by_side
from tests.helpers import (
    FPS,
    assert_refused,
    decode,
    halve,
    make_media,
    packets,
    real_music,
    remux,
    run,
    visible_files,
)

RATE = 48000
MUSIC = real_music(RATE, 2, 2)
clean = partial(bgmsep.clean_file, method=halve, prior=False, device="cpu")
make = partial(make_media, rate=RATE)


def streams(path):
    with av.open(path) as file:
        return file.format.name, [stream.codec_context.codec.canonical_name for stream in file.streams]


@pytest.mark.parametrize("rate", [8000, 16000, 24000, 44100, 48000])
def test_an_mp3_keeps_its_length_to_the_sample(tmp_path, rate):
    music = real_music(rate, 2, 3)[:, :-7]
    soundfile.write(tmp_path / "in.mp3", music.T, rate)
    got = soundfile.read(clean(tmp_path / "in.mp3").output)[0].T
    assert got.shape == music.shape
    assert bgmsep.sdr(got, music / 2) > 12


@pytest.mark.parametrize(
    ("extension", "codec", "offset"),
    [("ts", "aac", {}), ("ts", "aac", {"output_ts_offset": "7200"}), ("ts", "aac", {"mpegts_start_pid": "768"}),
     ("mpg", "mp2", {}), ("mpg", "mp2", {"output_ts_offset": "7200"}), ("m2ts", "ac3", {}), ("mkv", "aac", {})],
    ids=str,
)  # fmt: skip
def test_recordings_joined_end_to_end_are_cleaned_whole(tmp_path, extension, codec, offset):
    first = make(tmp_path / f"a.{extension}", MUSIC, codec=codec, video_s=2, flash_s=1)
    second = make(tmp_path / f"b.{extension}", MUSIC, codec=codec, video_s=2, flash_s=1, options=offset)
    (joined := tmp_path / f"joined.{extension}").write_bytes(first.read_bytes() + second.read_bytes())
    cleaned = clean(joined, events=[(3, 3.5)])
    assert (cleaned.duration_s, bgmsep.detect(joined).duration_s) == pytest.approx((4, 4), abs=0.25)

    def lags_s(path):
        """From each flash to the music's peak."""
        with av.open(path) as file:
            flashes = [f.time for f in file.decode(video=0) if f.to_ndarray(format="gray").mean() > 200]
        samples, times = decode(path)
        halves = np.array_split(np.arange(len(times)), len(flashes))
        excerpt = MUSIC[0, RATE : RATE + 4000]
        return [
            times[h[np.correlate(samples[0, h], excerpt).argmax()]] - f for h, f in zip(halves, flashes, strict=True)
        ]

    assert lags_s(cleaned.output) == pytest.approx(2 * lags_s(first), abs=0.001)
    assert len(packets(cleaned.output, video=0)) == 4 * FPS


def test_an_end_that_ffmpeg_does_not_reach_is_named(tmp_path):
    first = make(tmp_path / "a.flv", MUSIC, codec="pcm_s16le", rate=44100, video_s=2).read_bytes()
    (tmp_path / "b.flv").write_bytes(first + first)
    assert "the last 50% of the file cannot be read" in str(clean(tmp_path / "b.flv").findings)


@pytest.mark.parametrize(
    ("name", "format", "codec", "video"),
    [("browser.webm", "matroska", "opus", 2), ("a.mp4", "mpegts", "aac", 2), ("a.mp3", "wav", "pcm_s16le", None),
     ("a.aac", "mp4", "aac", None), ("a.m4a", "mp4", "aac", 2), ("a.mp3", "mp2", "mp2", None)],
)  # fmt: skip
def test_a_file_stays_what_it_really_is(tmp_path, name, format, codec, video):
    source = make(tmp_path / name, MUSIC, codec=codec, video_s=video, format=format)
    output = clean(source).output
    assert (output.suffix, streams(output)) == (source.suffix, streams(source))
    assert output.read_bytes() != source.read_bytes()


@pytest.mark.parametrize(
    ("name", "codec", "bits"), [("a.flac", "flac", 32), ("a.wv", "wavpack", 24), ("a.tta", "tta", 24)]
)
def test_lossless_audio_keeps_its_depth(tmp_path, name, codec, bits):
    with av.open(tmp_path / name, "w") as file:
        stream = file.add_stream(codec, RATE, {"strict": "experimental"}, layout="stereo")
        stream.codec_context.format, stream.codec_context.bits_per_raw_sample = (
            "s32p" if name == "a.wv" else "s32",
            bits,
        )
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(MUSIC), "fltp", "stereo")
        frame.sample_rate = RATE
        file.mux(stream.encode(frame) + stream.encode(None))
    with av.open(clean(tmp_path / name).output) as after:
        assert after.streams[0].codec_context.bits_per_raw_sample == bits


def test_a_conversion_that_loses_depth_says_so(tmp_path):
    soundfile.write(tmp_path / "a.wav", MUSIC.T, RATE, "PCM_32")
    assert clean(tmp_path / "a.wav", format="flac").findings.notes == ("reduced from 32 to 24 bits",)


def test_a_format_that_is_asked_for_wins(tmp_path):
    source = make(tmp_path / "a.mp3", MUSIC, codec="pcm_s16le", format="wav")
    assert streams(clean(source, format="mp3").output) == ("mp3", ["mp3"])


def test_a_codec_goes_into_any_container_that_holds_it_and_a_change_is_named(tmp_path):
    source = make(tmp_path / "a.mkv", real_music(RATE, 6, 1), codec="ac3", video_s=1)
    assert [streams(clean(source, format=kind).output)[1][1] for kind in ("ts", "mp4")] == ["ac3", "ac3"]
    assert "encoded as aac, since ac3 cannot" in str(clean(source, format="flv").findings)


def test_eight_channels_of_aac_stay_aac_in_a_transport_stream(tmp_path):
    music = real_music(RATE, 8, 1) * np.float32([1, 0.8, 0.6, 0, 0.5, 0.4, 0.3, 0.2])[:, None]
    output = clean(make(tmp_path / "a.mp4", music, video_s=1), format="ts").output
    assert streams(output)[1] == ["h264", "aac"]
    np.testing.assert_allclose(decode(output)[0].std(1), music.std(1) / 2, atol=0.1 * music[0].std() / 2)


def test_a_repeated_video_timestamp_is_copied(tmp_path):
    def repeat(packet):
        if packet.stream.type == "video":
            packet.pts = packet.dts = 400 if packet.dts == 440 else packet.dts

    source = remux(make(tmp_path / "a.webm", MUSIC, codec="opus", video_s=2), tmp_path / "b.webm", repeat)
    assert packets(clean(source, format="ogv").output, video=0) == packets(source, video=0)


def test_an_ogg_that_ends_in_an_empty_page_is_whole(tmp_path):
    from mutagen.ogg import OggPage

    soundfile.write(source := tmp_path / "a.ogg", MUSIC.T, RATE)
    with source.open("r+b") as file:
        last = OggPage.find_last(file, OggPage(file).serial)
        last.last, empty = False, OggPage()
        empty.serial, empty.sequence, empty.position, empty.last = last.serial, last.sequence + 1, last.position, True
        file.seek(-last.size, 2)
        file.write(last.write() + empty.write())
    cleaned = clean(source)
    assert (cleaned.findings.notes, read(source)[0].shape[1]) == ((), pytest.approx(2 * RATE, abs=1024))
    assert soundfile.info(cleaned.output).frames == read(source)[0].shape[1]


@pytest.mark.parametrize(("extension", "video"), [("mp4", 2), ("mkv", 2), ("ts", 2), ("mka", None)])
def test_every_audio_track_is_cleaned_unless_one_is_chosen(tmp_path, extension, video):
    source = make(tmp_path / f"a.{extension}", MUSIC, MUSIC[:1, ::-1], video_s=video)

    def gains(path):
        return [round(float(decode(path, n)[0].std() / decode(source, n)[0].std()), 1) for n in (0, 1)]

    cleaned = clean(source)
    assert (gains(cleaned.output), cleaned.findings.notes) == ([0.5, 0.5], ("cleaned 2 audio tracks",))
    assert gains(clean(source, track=2, overwrite=True).output) == [1, 0.5]
    assert f"left out stream {1 + bool(video)} (audio, aac)" in str(clean(source, format="wav").findings)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.aiff", "pcm_s16be"), ("a.flac", "flac"), ("a.mp3", "mp3"),
                        ("a.m4a", "aac"), ("a.mka", "flac")],
)  # fmt: skip
def test_a_file_that_is_cut_short_is_cleaned_and_says_where_it_ends(tmp_path, name, codec):
    options = {"movflags": "+faststart"} if name == "a.m4a" else None
    whole = make(tmp_path / name, MUSIC, codec=codec, options=options).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    cleaned = clean(tmp_path / name)
    assert 0.5 < cleaned.duration_s < 1.3
    assert f"ends at {cleaned.duration_s:.2f} s of the 2.00 s" in str(cleaned.findings)


def test_a_wav_from_a_pipe_is_not_cut_short(tmp_path):
    soundfile.write(source := tmp_path / "a.wav", MUSIC.T, RATE)
    content = source.read_bytes()
    source.write_bytes(content[:40] + struct.pack("<I", 0xFFFFFFFF) + content[44:])
    cleaned = clean(source)
    assert (cleaned.duration_s, cleaned.findings.notes) == (2, ())


def test_a_change_of_rate_and_channels_part_way_is_converted(tmp_path):
    first, second = make(tmp_path / "a.aac", MUSIC), make(tmp_path / "b.aac", real_music(24000, 1, 2), rate=24000)
    (tmp_path / "c.aac").write_bytes(first.read_bytes() + second.read_bytes())
    cleaned = clean(tmp_path / "c.aac")
    assert read(cleaned.output)[0].shape == (2, pytest.approx(4 * RATE, rel=0.04))
    assert "converted mono at 24000 Hz to stereo at 48000 Hz" in str(cleaned.findings)


@pytest.mark.parametrize(
    ("name", "codec", "part"),
    [("a.wmv", "wmav2", (0, None)), ("a.mkv", "aac", (1.1, 2.7)), ("a.ts", "aac", (1.1, 2.7)),
     ("a.webm", "vorbis", (1.1, 2.7)), ("a.flv", "aac", (1.1, 2.7)), ("a.avi", "mp3", (1.1, 2.7))],
)  # fmt: skip
def test_a_report_has_before_and_after_in_step(tmp_path, name, codec, part):
    source = make(tmp_path / name, real_music(RATE, 2, 3), codec=codec, video_s=3)
    output = clean(source, start_s=part[0], end_s=part[1]).output
    before, after = next(
        side_by_side(Job(source, output, Options(start_s=part[0], end_s=part[1])), output, REPORT_RATE)
    )
    assert bgmsep.sdr(after, before / 2) > 12


def test_too_many_channels_for_a_format_is_one_line(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile(MUSIC[:, :4800], (16, 1)).T, RATE)
    assert_refused(run("clean", "a.wav", "--format", "flac", cwd=tmp_path), "a.clean.flac", "32 channel", "use .wav")
    assert visible_files(tmp_path) == ["a.wav"]


@pytest.mark.parametrize("room", [100, 6000, 20000])
def test_ogg_on_a_full_disk_is_one_line(tmp_path, room):
    resource = pytest.importorskip("resource")
    soundfile.write(tmp_path / "a.wav", MUSIC.T, RATE)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    assert_refused(run("clean", "a.wav", "--format", "ogg", cwd=tmp_path, preexec_fn=limit), "a.clean.ogg", "disk")
    assert visible_files(tmp_path) == ["a.wav"]


def test_an_input_that_is_replaced_during_the_job_fails_it(tmp_path):
    source, other = (make(tmp_path / name, MUSIC, video_s=2) for name in ("a.mp4", "b.mp4"))

    def replacing(clips, guide):
        other.replace(source)
        return halve(clips, guide)

    with pytest.raises(MediaError, match=r"a\.mp4 changed while"):
        clean(source, method=replacing)
    assert visible_files(tmp_path) == ["a.mp4"]


@pytest.mark.parametrize("options", [{"end_s": 1}, {"start_s": 0.5}, {"end_s": 1, "format": "mp3"}])
def test_a_preview_of_no_samples_is_refused(tmp_path, options):
    soundfile.write(tmp_path / "a.wav", np.zeros((0, 2)), RATE)
    with pytest.raises(bgmsep.BgmsepError, match="has no samples"):
        clean(tmp_path / "a.wav", **options)
    assert visible_files(tmp_path) == ["a.wav"]


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
def test_a_preview_from_before_the_audio_starts_is_silent(tmp_path, extension):
    source = make(tmp_path / f"a.{extension}", MUSIC, video_s=4, start_s=2)
    audio, rate = read(clean(source, end_s=1).output)
    assert (audio.shape[1] / rate, np.abs(audio).max()) == (pytest.approx(1, abs=0.05), pytest.approx(0, abs=1e-6))


@pytest.mark.parametrize("video_s", [None, 2])
@pytest.mark.parametrize("length_s", [1e-6, 0.001, 0.02, 0.05, 0.2])
def test_a_short_preview_of_a_transport_stream_plays_or_is_refused(tmp_path, video_s, length_s):
    source = make(tmp_path / "a.ts", MUSIC, video_s=video_s)
    try:
        output, refusal = clean(source, start_s=1, end_s=1 + length_s).output, ""
    except MediaError as error:
        output, refusal = None, str(error)
    if output:
        assert streams(output) == streams(source)
        assert decode(output)[0].any()
    else:
        assert "too short for mpegts" in refusal or "has no samples" in refusal
        assert (length_s < 0.2, visible_files(tmp_path)) == (True, ["a.ts"])


def test_a_tiny_transport_stream_is_not_taken_for_another_format(tmp_path):
    source = make(tmp_path / "a.ts", MUSIC[:, : RATE // 50])
    assert source.stat().st_size < 2048
    assert read(clean(source, format="wav").output)[0].any()
