import tracemalloc

import av
import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep import InputError, MediaError, clean_file, separate
from bgmsep.media import read
from bgmsep.synthetic import scene
from tests.helpers import RATE, add_cover, decode, make_media, packets, visible_files

KINDS = [
    ("wav", "PCM_U8", 8000), ("wav", "PCM_16", 44100), ("wav", "PCM_24", 96000), ("wav", "PCM_32", 48000),
    ("wav", "FLOAT", 192_000), ("wav", "DOUBLE", 22050), ("flac", "PCM_16", 44100), ("flac", "PCM_24", 48000),
    ("aiff", "PCM_24", 44100),
]  # fmt: skip


@pytest.mark.parametrize(("extension", "subtype", "rate"), KINDS)
def test_depth_rate_length_and_gain_are_kept(tmp_path, extension, subtype, rate):
    mixture = scene.event(3, rate=rate) + scene.music(3, rate=rate)
    source = tmp_path / f"in.{extension}"
    soundfile.write(source, np.stack([mixture, 0.5 * mixture], 1)[:-7].astype(float) * 0.9, rate, subtype)
    output = clean_file(source).output
    assert output == tmp_path / f"in.clean.{extension}"
    assert (soundfile.info(output).subtype, soundfile.info(output).samplerate) == (subtype, rate)
    before = soundfile.read(source)[0].T
    step = {"PCM_U8": 2**-8, "PCM_16": 2**-16}.get(subtype, 0)
    np.testing.assert_allclose(soundfile.read(output)[0].T, separate(before, rate).foreground, atol=step + 2e-5)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_32", "DOUBLE"])
def test_strength_zero_returns_every_bit(tmp_path, rng, subtype):
    soundfile.write(tmp_path / "in.wav", rng.uniform(-1, 1, 5001), RATE, subtype)
    output = clean_file(tmp_path / "in.wav", tmp_path / "out.aiff", strength=0).output
    np.testing.assert_array_equal(soundfile.read(output)[0], soundfile.read(tmp_path / "in.wav")[0])


@pytest.mark.parametrize("samples", [0, 1, 1000])
def test_tiny_files_keep_their_length(tmp_path, mixture, samples):
    soundfile.write(tmp_path / "in.wav", mixture[:samples], RATE)
    assert soundfile.info(clean_file(tmp_path / "in.wav").output).frames == samples
    assert soundfile.info(clean_file(tmp_path / "in.wav", format="aiff").output).frames == samples


@pytest.mark.parametrize(
    ("extension", "codec"),
    [("mp3", "libmp3lame"), ("m4a", "aac"), ("aac", "aac"), ("opus", "libopus"), ("ac3", "ac3"), ("m4a", "alac")],
)
def test_lossy_files_keep_their_codec_and_timing(tmp_path, extension, codec):
    source = make_media(
        tmp_path / f"in.{extension}", scene.event(3, rate=48000) + scene.music(3, rate=48000), codec=codec, rate=48000
    )
    output = clean_file(source).output
    with av.open(source) as before, av.open(output) as after:
        assert after.streams[0].codec_context.name == before.streams[0].codec_context.name
    expected, got = separate(read(source)[0], 48000).foreground, read(output)[0]
    assert got.shape == expected.shape
    assert bgmsep.sdr(got, expected) > 12


@pytest.mark.parametrize(
    ("extension", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("m4a", "aac"), ("ogg", None)]
)
def test_surround_keeps_its_layout_and_order(tmp_path, mixture, extension, codec):
    gains = np.float32([1, 0.8, 0.6, 0, 0.4, 0.2])
    source = make_media(
        tmp_path / f"in.{extension if codec else 'wav'}",
        gains[:, None] * mixture[: 3 * RATE],
        codec=codec or "pcm_s16le",
    )
    output = clean_file(source, format=extension).output
    with av.open(output) as after:
        assert after.streams[0].codec_context.layout.name.startswith("5.1")
    levels = decode(output)[0].std(1)
    np.testing.assert_allclose(levels / levels[0], gains, atol=0.06)


def test_peaks_above_full_scale_are_kept_or_lowered_just_enough(tmp_path, mixture):
    soundfile.write(tmp_path / "in.wav", 5 * mixture, RATE, "FLOAT")
    kept = soundfile.read(clean_file(tmp_path / "in.wav").output)[0]
    peak = np.abs(kept).max()
    assert peak > 2
    lowered = clean_file(tmp_path / "in.wav", format="flac")
    np.testing.assert_allclose(soundfile.read(lowered.output)[0], kept / peak, atol=1e-6)
    assert f"lowered by {20 * np.log10(peak):.2f} dB" in str(lowered.findings)


def test_over_a_minute_of_ogg_is_written_whole(tmp_path, mixture):
    soundfile.write(tmp_path / "in.wav", np.tile(mixture, 7), RATE)
    info = soundfile.info(clean_file(tmp_path / "in.wav", format="ogg").output)
    assert (info.subtype, info.frames) == ("VORBIS", 70 * RATE)


def test_a_wav_past_4_gib_becomes_rf64(tmp_path):
    """The muxer writes to a sparse file, so that this needs no 4 GiB of disk."""
    from bgmsep.media.containers import Target

    class Sparse:
        def __init__(self, file):
            self.file, self.seek, self.tell = file, file.seek, file.tell

        def write(self, data):
            self.file.write(data) if self.file.tell() < 1000 else self.file.seek(len(data), 1)
            return len(data)

    block = bytes(1 << 24)
    with (tmp_path / "big.wav").open("wb") as file:
        with Target.named(tmp_path / "big.wav").open(Sparse(file)) as output:
            stream = output.add_stream("pcm_f32le", RATE, layout="mono")
            for number in range(257):
                packet = av.Packet(block)
                packet.stream, packet.pts, packet.dts, packet.duration = stream, number << 22, number << 22, 1 << 22
                output.mux(packet)
        file.truncate(258 << 24)
    info = soundfile.info(tmp_path / "big.wav")
    assert (info.format, info.frames) == ("RF64", 257 << 22)


def test_memory_does_not_grow_with_length(tmp_path):
    peaks, piece = [], scene.event(rate=8000) + scene.music(rate=8000)
    for minutes in (10, 60):
        soundfile.write(tmp_path / f"{minutes}.wav", np.tile(piece, 6 * minutes), 8000)
        tracemalloc.start()
        output = clean_file(tmp_path / f"{minutes}.wav").output
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
    assert soundfile.info(output).frames == 3600 * 8000
    assert bgmsep.sdr(soundfile.read(output, start=-80_000)[0], scene.event(rate=8000)) > 6


def test_tags_and_cover_art_are_carried_and_art_is_not_video(tmp_path, mixture):
    source = make_media(
        tmp_path / "in.mp3", mixture[: 3 * RATE], codec="mp3", prepare=add_cover, tags={"title": "Tïtle"}
    )
    cleaned = clean_file(source, save_music=True)
    assert cleaned.music_output.name == "in.music.mp3"
    assert packets(cleaned.output, video=0) == packets(source, video=0) != []
    with av.open(cleaned.output) as after:
        assert after.metadata["title"] == "Tïtle"


def test_saved_music_completes_the_input(wav):
    cleaned = clean_file(wav, save_music=True)
    total = soundfile.read(cleaned.output)[0] + soundfile.read(cleaned.music_output)[0]
    np.testing.assert_allclose(total, soundfile.read(wav)[0], atol=2**-15)


def test_a_preview_is_that_part(wav, event):
    cleaned = clean_file(wav, start_s=1, end_s=4.5, events=[(2, 4)])
    assert (cleaned.output.name, cleaned.findings.music_spans) == ("in.preview.wav", ((1, 4.5),))
    assert bgmsep.sdr(soundfile.read(cleaned.output)[0], event[RATE : int(4.5 * RATE)]) > 6
    with pytest.raises(InputError, match=r"ends at 5\.00 s"):
        clean_file(wav, start_s=60, overwrite=True)


@pytest.mark.parametrize("name", ["in.mp3", "in.dat", "in"])
def test_a_wrong_ending_is_read_by_content(wav, event, name):
    output = clean_file(wav.rename(wav.with_name(name))).output
    assert bgmsep.sdr(read(output)[0][0], event[: 5 * RATE]) > 6


@pytest.mark.parametrize("kind", ["empty", "text", "truncated mp4", "nan"])
def test_a_bad_file_is_named_and_leaves_nothing(tmp_path, mixture, kind):
    source = tmp_path / ("bad.mp4" if "mp4" in kind else "bad.flac" if "flac" in kind else "bad.wav")
    if kind.startswith("truncated"):
        whole = make_media(source, mixture, codec="aac" if "mp4" in kind else "flac").read_bytes()
        source.write_bytes(whole[: len(whole) // 2])
    elif kind == "nan":
        soundfile.write(source, np.where(np.arange(RATE) == 441, np.nan, 0), RATE, "FLOAT")
    else:
        source.write_text("" if kind == "empty" else "hello " * 999)
    with pytest.raises(
        bgmsep.BgmsepError, match=rf"{source.name}.*{ {'nan': 'sample 441', 'empty': 'empty'}.get(kind, '') }"
    ):
        clean_file(source)
    assert visible_files(tmp_path) == [source.name]


def test_a_fault_late_in_a_long_file_leaves_nothing(tmp_path, mixture):
    """Coding has begun by then."""
    soundfile.write(tmp_path / "in.wav", np.append(np.tile(mixture, 5), np.nan), RATE, "FLOAT")
    with pytest.raises(InputError, match=r"50\.000 s"):
        clean_file(tmp_path / "in.wav", format="m4a")
    assert visible_files(tmp_path) == ["in.wav"]


def test_nothing_is_overwritten_unless_asked_and_an_input_never(wav):
    original, output = wav.read_bytes(), wav.with_name("in.clean.wav")
    output.write_text("mine")
    with pytest.raises(MediaError, match="exists"):
        clean_file(wav)
    assert output.read_text() == "mine"
    assert soundfile.info(clean_file(wav, overwrite=True).output).frames == 5 * RATE
    wav.with_name("link.wav").hardlink_to(wav)
    for same in (wav, wav.with_name("link.wav"), wav.parent):
        with pytest.raises(MediaError, match="also an input"):
            clean_file(wav, same, overwrite=True)
    assert wav.read_bytes() == original
