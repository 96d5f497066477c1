"""`-` for standard input and output, and `--latency`."""

import io
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep.media.containers import Target, suffix_for
from bgmsep.media.live import LiveAudio, Relay, can_rewind, open_pipe
from bgmsep.media.riff import FirstWav
from tests.helpers import (
    COMMAND,
    RATE,
    assert_refused,
    click_time,
    decode,
    flash_time,
    halve,
    make_media,
    packets,
    run,
    visible_files,
)

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def piped(data, *arguments, **options):
    result = subprocess.run([*COMMAND, "clean", "-", *map(str, arguments)], input=data, capture_output=True, **options)
    result.stderr = result.stderr.decode()
    return result


def endless_wav(audio, size=0xFFFFFFFF):
    """As a program that writes to a pipe makes it."""
    soundfile.write(file := io.BytesIO(), audio, RATE, "FLOAT", format="WAV")
    header, _, samples = file.getvalue().partition(b"data")
    return header + b"data" + size.to_bytes(4, "little") + samples[4:]


def relayed(data, output, rewinds=False):
    """Pass it through unchanged, as `--latency` would, into `output` with the source's extension if it has none."""
    with open_pipe(io.BufferedReader(io.BytesIO(data)), Path("pipe")) as (container, head, unread):
        audio = LiveAudio.describe(container, Path("pipe"), track=None, salvage=True)
        output = output.with_suffix(output.suffix or suffix_for(audio, head))
        relay = Relay(container, audio, Target.named(output), output, rewinds=rewinds)
        with output.open("wb") as file:
            return output, relay.notes + relay.write(file, lambda blocks: blocks) + unread


def clicking(seconds=3, at_s=1.2):
    sound = np.zeros(seconds * RATE, np.float32)
    sound[round(at_s * RATE)] = 0.9
    return sound


def test_a_wav_of_unknown_length_is_cleaned_as_its_samples_are(mixture, tmp_path):
    result = piped(endless_wav(mixture), "--keep", "0-2", env=os.environ | {"TMPDIR": str(tmp_path)})
    expected = bgmsep.separate(mixture, RATE, keep=[(0, 2)]).foreground
    np.testing.assert_allclose(soundfile.read(io.BytesIO(result.stdout))[0], expected, atol=1e-6)
    assert result.stderr.startswith("standard input: the network")
    assert not any(tmp_path.iterdir())


@pytest.mark.usefixtures("one_blas_thread")
def test_an_mp4_with_its_index_at_the_end_comes_back_as_from_its_file(mixture, tmp_path):
    source = make_media(tmp_path / "a.mp4", mixture[: 3 * RATE], video_s=3)
    assert piped(source.read_bytes(), "-o", "-").stdout == bgmsep.clean_file(source).output.read_bytes()
    with pytest.raises(bgmsep.MediaError, match="index at the end; leave out --latency"):
        relayed(source.read_bytes(), tmp_path / "b")


@pytest.mark.usefixtures("usual_umask")
@pytest.mark.parametrize("live", [(), ("--latency", 1)])
def test_a_file_that_is_redirected_in_is_not_replaced_and_stays_private(wav, live):
    wav.chmod(0o600)
    with wav.open("rb") as file:
        assert_refused(run("clean", "-", "-o", wav, "--overwrite", *live, stdin=file), "also an input")
        assert run("clean", "-", "-o", output := wav.with_name("b.flac"), *live, stdin=file).returncode == 0
    assert (output.stat().st_mode & 0o777, soundfile.info(output).frames) == (0o600, 5 * RATE)


def test_what_cannot_be_piped_gets_one_line(wav):
    result = piped(b"no sound", "-o", wav.with_name("b.wav"))
    assert_refused(result, "cannot read standard input:")
    assert_refused(run("clean", wav, "-o", "-", "--save-music"), "--save-music does not work with a pipe")
    assert_refused(run("clean", wav.parent, "--latency", 1), "no folder")
    assert visible_files(wav.parent) == ["in.wav"]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_gets_no_audio(wav):
    ends = os.openpty()
    result = subprocess.run([*COMMAND, "clean", wav, "-o", "-"], stdout=ends[1], stderr=subprocess.PIPE, text=True)
    assert_refused(result, "terminal")
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("live", [(), ("--latency", "1")])
def test_a_closed_pipe_ends_it_quietly(wav, live):
    with subprocess.Popen([*COMMAND, "clean", wav, "-o", "-", *live], **PIPES) as process:
        assert process.stdout.read(4) == b"RIFF"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("ending", ["close", signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("one_blas_thread")
def test_live_audio_comes_back_before_its_end(mixture, ending):
    stream, audio = bgmsep.Stream(RATE), mixture[: 2 * RATE]
    expected = np.concatenate([stream.process(audio), stream.flush()]).tobytes()
    with subprocess.Popen([*COMMAND, "clean", "-", "--latency", "1"], **PIPES) as process:
        with ThreadPoolExecutor(1) as feeder:
            feeder.submit(lambda: (process.stdin.write(endless_wav(audio)), process.stdin.flush()))
            early = process.stdout.read(4 * RATE)  # while the input is still open
            late = feeder.submit(process.stdin.close if ending == "close" else lambda: process.send_signal(ending))
            received = (early + process.stdout.read()).partition(b"data")[2][4:]
        late.result()
        said = process.stderr.read()
        assert b"Traceback" not in said, said
        assert process.wait() == (0 if ending == "close" else 128 + ending)
    assert received == (expected if ending == "close" else expected[: len(received)])


@pytest.mark.parametrize(
    ("name", "codec", "options", "wanted"),
    [
        ("a.mkv", "aac", None, "b"),
        ("a.webm", "vorbis", None, "b"),
        ("a.ts", "aac", None, "b"),
        ("a.flv", "aac", None, "b"),
        ("a.mp4", "aac", {"movflags": "faststart"}, "b"),
        ("a.mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}, "b"),
        ("a.ts", "mp2", None, "b.mkv"),
        ("a.mkv", "flac", None, "b.ts"),
    ],
)
@pytest.mark.parametrize(("start_s", "rewinds"), [(0, False), (0.4, False), (0.4, True)])
def test_live_video_is_copied_in_step_with_its_sound(tmp_path, name, codec, options, wanted, start_s, rewinds):
    source = make_media(
        tmp_path / name, clicking(), codec=codec, video_s=3, flash_s=1.2, options=options, start_s=start_s
    )
    output, _ = relayed(source.read_bytes(), tmp_path / wanted, rewinds)
    assert output.suffix == (Path(wanted).suffix or source.suffix)
    assert len(packets(output, video=0)) == len(packets(source, video=0))
    lag_s = click_time(source) - flash_time(source)
    assert click_time(output) - flash_time(output) == pytest.approx(lag_s, abs=0.002)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.flac", "flac"), ("a.aac", "aac"), ("a.ogg", "vorbis")]
)
@pytest.mark.parametrize("rewinds", [False, True])
def test_live_sound_keeps_its_kind_and_its_timing(tmp_path, name, codec, rewinds):
    source = make_media(tmp_path / name, clicking(), codec=codec)
    output, _ = relayed(source.read_bytes(), tmp_path / "b", rewinds)
    (before, rate), (after, new_rate) = map(bgmsep.media.read, (source, output))
    assert output.suffix == source.suffix
    assert after.argmax() / new_rate == pytest.approx(before.argmax() / rate, abs=0.001)


def test_a_live_clock_may_restart(tmp_path):
    source = make_media(tmp_path / "a.ts", clicking(), video_s=3)
    output, notes = relayed(source.read_bytes() * 2, tmp_path / "b")
    assert decode(output)[0].shape[1] / RATE == pytest.approx(6.1, abs=0.15)
    assert (len(packets(output, video=0)), notes) == (150, [])


def test_what_a_live_output_lacks_is_named(tmp_path):
    source = make_media(
        tmp_path / "a.mkv", 2 * clicking(), clicking(), codec="pcm_f32le", video_s=3, tags={"title": "x"}
    )
    assert relayed(source.read_bytes(), tmp_path / "b.flac")[1] == [
        "left out stream 2 (audio, pcm_f32le), the tags title",
        "1 samples were clipped to fit in 24 bits",
    ]


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0])
def test_the_sizes_that_programs_state_in_a_pipe_are_not_believed(tmp_path, size):
    (source := tmp_path / "a.wav").write_bytes(endless_wav(clicking(), size))
    output, notes = relayed(source.read_bytes(), tmp_path / "b")
    cleaned = bgmsep.clean_file(source, None, halve, keep=[(2, 3)])
    assert (decode(output)[0].shape, notes, cleaned.duration_s, cleaned.findings.notes) == ((1, 3 * RATE), [], 3, ())


@pytest.mark.parametrize("kind", ["<i2", ">i2", "<f4"])
def test_raw_samples_are_refused(mixture, tmp_path, kind):
    data = np.repeat(mixture * 8000, 2).astype(kind).tobytes()  # FFmpeg takes two equal 16-bit channels for "adp"
    (source := tmp_path / "a.raw").write_bytes(data)
    with pytest.raises(bgmsep.MediaError, match=r"raw PCM.*-f wav"):
        bgmsep.media.read(source)
    with pytest.raises(bgmsep.MediaError, match=r"raw PCM.*-f wav"):
        relayed(data, tmp_path / "b")


@pytest.mark.parametrize(("codec", "options"), [("mp3", {"id3v2_version": "0", "write_xing": "0"}), ("aac", None)])
def test_a_few_frames_without_a_name_are_read(mixture, tmp_path, codec, options):
    source = make_media(tmp_path / f"a.{codec}", mixture[:3000], codec=codec, options=options)
    assert bgmsep.media.read(source.rename(tmp_path / "a"))[0].shape[1] >= 3000


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_u8"), ("a.aiff", "pcm_s16be"), ("a.m4a", "aac")])
def test_joined_files_are_refused(tmp_path, name, codec):
    source = make_media(tmp_path / name, clicking()[1:], codec=codec)
    source.write_bytes(source.read_bytes() * 2)
    with pytest.raises(bgmsep.MediaError, match="joined end to end"):
        bgmsep.clean_file(source)


@pytest.mark.parametrize("size", [3 * RATE * 4, 0xFFFFFFFF, 0])
def test_a_second_wav_in_a_pipe_is_named(tmp_path, size):
    (source := tmp_path / "a.wav").write_bytes(endless_wav(clicking(), size) * 2)
    output, (note,) = relayed(source.read_bytes(), tmp_path / "b")
    np.testing.assert_array_equal(decode(output)[0][0], clicking())
    assert "second WAV" in note
    with pytest.raises(bgmsep.MediaError, match="joined end to end"):
        bgmsep.media.read(source)


@pytest.mark.parametrize("size", range(12, 40))
def test_a_second_wav_is_found_across_reads(size):
    one = endless_wav(np.zeros(9))
    wav = FirstWav(io.BytesIO(one * 2).read)
    assert len(one) <= len(b"".join(iter(lambda: wav.read(size), b""))) < len(one) + 12
    assert wav.is_followed


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_live_output_in_a_file_states_its_length(tmp_path, suffix):
    output, _ = relayed(endless_wav(clicking()), tmp_path / f"b.{suffix}", rewinds=True)
    assert soundfile.info(output).frames == 3 * RATE


def test_only_a_new_file_is_rewound(wav):
    with wav.with_name("b").open("ab") as appended, wav.open("r+b") as old, open(os.devnull, "wb") as device:
        assert not any(map(can_rewind, (appended, old, device)))
    with (output := wav.with_name("b.flac")).open("wb") as file:
        subprocess.run([*COMMAND, "clean", wav, "-o", "-", "--format", "flac", "--latency", "5"], stdout=file)
        file.write(b"after")
    assert soundfile.info(output).frames == 5 * RATE
    assert output.read_bytes().endswith(b"after")
