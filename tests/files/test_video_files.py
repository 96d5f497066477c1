from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep import MediaError, clean_file
from bgmsep.media import AudioStream, read_frames
from bgmsep.synthetic import scene
from tests.helpers import RATE, click_time, decode, flash_time, make_media, packets


def with_click(rate, at_s):
    sound = 0.3 * scene.music(4, rate=rate)
    sound[round(at_s * rate)] = 0.9
    return sound


@pytest.mark.parametrize("oddity", [{}, {"start_s": 0.5}, {"gap": (0.7, 0.3)}], ids=str)
@pytest.mark.parametrize(
    ("extension", "codec", "rate"),
    [("mp4", "aac", RATE), ("mov", "pcm_s16le", 48000), ("mkv", "aac", 48000), ("mp4", "libmp3lame", RATE),
     ("webm", "libopus", 48000), ("ts", "aac", 48000)],
)  # fmt: skip
def test_the_click_stays_with_the_flash(tmp_path, extension, codec, rate, oddity):
    sound = with_click(rate, 2 - oddity.get("start_s", 0))
    source = make_media(tmp_path / f"in.{extension}", sound, codec=codec, rate=rate, video_s=4, flash_s=2, **oddity)
    lag_s = click_time(source) - flash_time(source)
    cleaned = clean_file(source)
    assert cleaned.findings.music_spans
    assert click_time(cleaned.output) - flash_time(cleaned.output) == pytest.approx(lag_s, abs=0.001)
    assert packets(cleaned.output, video=0) == packets(source, video=0)
    if extension != "ts":  # whose video does not start at 0
        assert click_time(clean_file(source, format="wav").output) == pytest.approx(click_time(source), abs=0.001)


def test_a_previewed_video_is_in_step(tmp_path):
    source = make_media(tmp_path / "in.mp4", with_click(RATE, 2), video_s=4, flash_s=2)
    output = clean_file(source, start_s=1.2, end_s=3.2).output
    assert (flash_time(output), click_time(output)) == pytest.approx((0.8, 0.8), abs=0.001)
    with av.open(output) as preview:
        assert preview.duration / av.time_base == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_everything_else_is_carried_and_the_track_can_be_chosen(tmp_path, mixture, event, extension):
    def decorate(container):
        container.metadata["title"] = "Holiday"
        container.streams.video[0].set_display_rotation(90)
        container.streams.audio[1].metadata["language"] = "fra"
        container.set_chapters(
            [{"id": 1, "start": 0, "end": 2000, "time_base": Fraction(1, 1000), "metadata": {"title": "One"}}]
        )
        if extension == "mkv":
            container.add_attachment("notes.txt", "text/plain", b"hello")
            line = av.Packet(b"Woof")
            line.stream = container.add_mux_stream("subrip", time_base=Fraction(1, 1000))
            line.pts, line.dts, line.duration, line.time_base = 1000, 1000, 500, Fraction(1, 1000)
            return [line]

    sound = mixture[: 4 * RATE]
    source = make_media(tmp_path / f"in.{extension}", sound, sound, video_s=4, prepare=decorate)
    cleaned = clean_file(source, track=2)
    assert cleaned.findings.notes == ()
    assert packets(cleaned.output, audio=0) == packets(source, audio=0)
    assert bgmsep.sdr(decode(cleaned.output, 1)[0][0, : 4 * RATE], event[: 4 * RATE]) > 6
    with av.open(source) as before, av.open(cleaned.output) as after:
        assert [s.type for s in after.streams] == [s.type for s in before.streams]
        assert (after.metadata["title"], after.streams.audio[1].language) == ("Holiday", "fra")
        assert [chapter["metadata"]["title"] for chapter in after.chapters()] == ["One"]
        assert next(after.decode(video=0)).rotation == 90
    if extension == "mkv":
        assert packets(cleaned.output, subtitles=0) == [b"Woof"]
    with pytest.raises(MediaError, match="choose from 1 to 2"):
        clean_file(source, track=3, overwrite=True)


def test_sound_without_music_is_copied_not_coded_again(tmp_path, event):
    source = make_media(tmp_path / "in.mp4", event, video_s=10)
    assert clean_file(source).output.read_bytes() == source.read_bytes()
    assert packets(clean_file(source, format="mkv").output, audio=0) == packets(source, audio=0)


def test_sound_shorter_than_its_video_keeps_both_lengths(tmp_path, mixture):
    source = make_media(tmp_path / "in.mp4", mixture[:120_001], video_s=5)
    with av.open(clean_file(source).output) as after:
        lengths = [float(stream.duration * stream.time_base) for stream in after.streams]
    assert lengths == pytest.approx([5, 120_001 / RATE], abs=0.001)
    assert soundfile.info(clean_file(source, format="wav").output).frames == pytest.approx(120_001, abs=RATE / 1000)


def test_the_same_video_gives_the_same_bytes(tmp_path, mixture):
    source = make_media(tmp_path / "in.mkv", mixture[: 3 * RATE], video_s=3)
    first, second = (clean_file(source, tmp_path / name).output.read_bytes() for name in ("a.mkv", "b.mkv"))
    assert first == second


def test_what_cannot_be_done_is_said(tmp_path, mixture):
    with pytest.raises(MediaError, match=r"mute\.mp4 has no sound"):
        clean_file(make_media(tmp_path / "mute.mp4", video_s=1))
    source = make_media(tmp_path / "in.mp4", mixture[: 2 * RATE], video_s=2)
    with pytest.raises(MediaError, match="cannot hold h264 video"):
        clean_file(source, format="webm")
    with pytest.raises(MediaError, match="no sound format"):
        clean_file(source, format="png")


def test_jittery_timestamps_are_not_gaps(tmp_path, event):
    source = make_media(tmp_path / "even.mkv", event[: 2 * RATE], video_s=2)
    with av.open(source) as even, av.open(tmp_path / "jittery.mkv", "w") as jittery:
        copies = [jittery.add_stream_from_template(stream) for stream in even.streams]
        for number, packet in enumerate(p for p in even.demux() if p.size):
            if packet.stream.type == "audio" and number > 9 and number % 3 == 0:
                packet.pts = packet.dts = packet.pts + 8
            packet.stream = copies[packet.stream.index]
            jittery.mux(packet)
    got, expected = (
        soundfile.read(clean_file(path, format="wav").output)[0] for path in (tmp_path / "jittery.mkv", source)
    )
    np.testing.assert_array_equal(got[: 2 * RATE - 2048], expected[: 2 * RATE - 2048])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mov", "alac"), ("a.wav", "pcm_s16le"), ("a.flac", "flac")]
)
@pytest.mark.parametrize("start_s", [0, 1.5])
def test_a_late_part_is_the_same_samples_without_decoding_the_rest(
    tmp_path, mixture, name, codec, start_s, monkeypatch
):
    video = {"video_s": 12, "start_s": start_s} if name.startswith("a.m") else {}
    sound = AudioStream.open(make_media(tmp_path / name, mixture, codec=codec, **video))
    whole, decoded, convert = np.concatenate(list(sound.blocks()), axis=1), [], AudioStream._to_array
    monkeypatch.setattr(
        AudioStream, "_to_array", lambda self, frame: decoded.append(frame.samples) or convert(self, frame)
    )
    part = np.concatenate(list(sound.blocks(8.123)), axis=1)
    assert bgmsep.sdr(part, whole[:, round(8.123 * RATE) :]) > (20 if codec == "aac" else 200)  # AAC makes up its noise
    assert sum(decoded) < 6 * RATE


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.ts", "aac"), ("a.mpg", "mp2"), ("a.avi", "mp3")])
def test_frames_read_after_a_seek_are_those_read_from_the_start(tmp_path, mixture, name, codec):
    source, times_s = make_media(tmp_path / name, mixture, codec=codec, video_s=10), [0.1, 5.7, 6.3, 12]
    frames = read_frames(source, times_s)
    assert len({frame.mean() for frame in frames}) == 4
    assert np.array_equal(read_frames(source, times_s[1:]), frames[1:])
