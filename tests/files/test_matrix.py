"""Container × codec × channels × rate, with real music: the same kind of file comes back, in step."""

import av
import numpy as np
import pytest
import soundfile
from scipy import signal

import bgmsep
from bgmsep.media import read
from tests.helpers import decode, flash_time, halve, make_media, packets, real_music

AUDIO = {
    "wav": "pcm_s16le pcm_s24le pcm_f32le pcm_mulaw adpcm_ms", "aiff": "pcm_s16be", "caf": "pcm_s24le alac",
    "au": "pcm_s16be", "flac": "flac", "wv": "wavpack", "mp3": "mp3", "mp2": "mp2", "aac": "aac", "ac3": "ac3",
    "eac3": "eac3", "m4a": "aac alac", "ogg": "vorbis flac", "opus": "opus", "wma": "wmav2", "mka": "flac aac vorbis",
}  # fmt: skip
VIDEO = {
    "mp4": "aac mp3 ac3 eac3 opus", "mov": "aac pcm_s16le alac", "mkv": "aac mp3 ac3 flac opus vorbis",
    "webm": "opus vorbis", "ts": "aac ac3 mp2 mp3", "m2ts": "ac3", "mpg": "mp2", "avi": "mp3 pcm_s16le", "flv": "aac",
    "wmv": "wmav2", "3gp": "aac", "mxf": "pcm_s24le",
}  # fmt: skip
SHAPES = [(1, 16000), (1, 44100), (2, 22050), (2, 32000), (2, 44100), (2, 48000), (6, 16000), (6, 48000)]
STEREO_AT_MOST, RATES = ("mp2", "mp3", "wmav2", "adpcm_ms"), {"ac3": 32000, "eac3": 32000, "opus": 48000, "mxf": 48000}
WITHOUT_TAGS = ("mp2", "aac", "ac3", "eac3", "ts", "m2ts", "mpg", "3gp", "mxf")
WHOLE_FRAMES = ("mp2", "aac", "ac3", "eac3", "wma", "wmv", "ts", "m2ts", "mpg", "avi", "flv")  # no exact length
CASES = [
    (extension, codec, channels, rate)
    for extension, codecs in (AUDIO | VIDEO).items()
    for codec in codecs.split()
    for channels, rate in SHAPES
    if rate >= RATES.get(codec, RATES.get(extension, 0)) and not (channels > 2 and codec in STEREO_AT_MOST)
]


def describe(path):
    with av.open(path) as file:
        audio = file.streams.audio[0].codec_context
        titles = {tags.get("title") for tags in (file.metadata, file.streams[0].metadata)} - {None}
        codecs = [stream.codec_context.name for stream in file.streams]
        return file.format.name, file.metadata.get("major_brand"), codecs, audio.channels, audio.sample_rate, titles


def music_time(path, excerpt):
    """The timestamp at which this excerpt of the first channel is heard."""
    samples, times = decode(path)
    return times[signal.correlate(samples[0], excerpt, "valid").argmax()]


@pytest.mark.parametrize(("extension", "codec", "channels", "rate"), CASES)
def test_the_same_kind_of_file_comes_back(tmp_path, extension, codec, channels, rate):
    music, video = real_music(rate, channels, 1.3), {"video_s": 1.32, "flash_s": 1} if extension in VIDEO else {}
    source = make_media(tmp_path / f"in.{extension}", music, codec=codec, rate=rate, tags={"title": "Tune"}, **video)
    cleaned = bgmsep.clean_file(source, method=halve, prior=False, device="cpu")
    output = cleaned.output

    assert cleaned.findings.notes == ()
    assert describe(output) == describe(source)
    assert describe(output)[-1] == ({"Tune"} if extension not in WITHOUT_TAGS else set())
    before, after = read(source)[0], read(output)[0]
    slack = 2048 if extension in WHOLE_FRAMES or codec == "adpcm_ms" else rate // 1000 if video else 0
    assert 0 <= after.shape[1] - before.shape[1] + slack * bool(video) <= 2 * slack
    middle = slice(rate // 4, rate)
    lag = signal.correlate(after[0], before[0, middle], "valid").argmax() - middle.start
    assert abs(lag) <= (rate / 1000 if extension in ("mkv", "webm", "flv", "wmv") else 0)  # these count milliseconds
    for channel in set(range(channels)) - {3}:  # codecs keep only the bass of the fourth
        assert bgmsep.sdr(after[channel, lag + middle.start : lag + middle.stop], before[channel, middle] / 2) > 10
    if video:
        assert packets(output, video=0)[1:] == packets(source, video=0)[1:]
        lags_s = [music_time(path, music[0, middle]) - flash_time(path) for path in (source, output)]
        assert lags_s[1] == pytest.approx(lags_s[0], abs=0.00101)
    elif extension in ("wav", "aiff", "flac", "ogg", "mp3") and (extension, codec) != ("ogg", "flac") and not slack:
        assert soundfile.info(output).frames == soundfile.info(source).frames  # by another decoder


@pytest.mark.parametrize("extension", [name for name in AUDIO | VIDEO if name != "mxf"])  # which needs video
def test_stereo_music_converts_to_every_format(tmp_path, extension):
    music = real_music(48000, 2, 1.3)
    source = make_media(tmp_path / "in.w64", music, codec="pcm_f32le", rate=48000)
    cleaned = bgmsep.clean_file(source, format=extension, method=halve, prior=False, device="cpu")
    after, rate = read(cleaned.output)
    assert rate == 48000
    assert bgmsep.sdr(after[:, 12000:48000], music[:, 12000:48000] / 2) > 10


@pytest.mark.parametrize("name", ["in.mp3", "in.mov"])
def test_the_default_method_removes_real_music(tmp_path, name):
    music = real_music(44100, 2, 3)
    video = {"codec": "aac", "video_s": 3} if name == "in.mov" else {"codec": "mp3"}
    source = make_media(tmp_path / name, music, **video)
    assert np.square(read(bgmsep.clean_file(source).output)[0]).sum() < 0.25 * np.square(music).sum()
