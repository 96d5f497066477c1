"""Turn blocks of samples into encoded packets."""

import errno
import itertools
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soxr
from av.audio.frame import format_dtypes
from av.container import OutputContainer
from av.stream import Stream

from bgmsep.media.codecs import Encoding
from bgmsep.media.decode import AudioStream
from bgmsep.media.demux import shift

_VORBIS_BLOCK = 16384  # libsndfile overflows its stack on large writes
_VORBIS_ORDER = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


def encode(
    output: OutputContainer,
    blocks: Iterable[np.ndarray],
    audio: AudioStream,
    encoding: Encoding,
    start_s: Fraction,
    stack: ExitStack,
) -> tuple[Stream, Iterator[av.Packet]]:
    """Add an audio stream to `output`, and give its packets, the first at `start_s`."""
    blocks = resample(blocks, audio, encoding.sample_rate)
    if encoding.codec == "vorbis":
        return _encode_vorbis(output, blocks, audio.channels, encoding.sample_rate, start_s, stack)
    stream = encoding.add_stream(output)
    packets = packets_of(stream, blocks, encoding, round(start_s * encoding.sample_rate))
    return stream, _with_whole_delay(packets, stream) if output.format.name == "mp3" else packets


def packets_of(
    stream: av.AudioStream, blocks: Iterable[np.ndarray], encoding: Encoding, position: int
) -> Iterator[av.Packet]:
    form, rate = stream.codec_context.format, encoding.sample_rate
    assert form is not None
    for block in blocks:
        if block.shape[1]:
            frame = av.AudioFrame.from_ndarray(_to_format(block, form, encoding.bits), form.name, encoding.layout)
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), position
            position += block.shape[1]
            yield from stream.encode(frame)
    yield from stream.encode(None)


def _with_whole_delay(packets: Iterator[av.Packet], stream: av.AudioStream) -> Iterator[av.Packet]:
    """An MP3's header takes the delay from its first packet, which below 32 kHz is too short to state all of it."""
    for packet in itertools.islice(packets, 1):
        if skip := packet.get_sidedata("skip_samples"):
            skip.update(struct.pack("<I", stream.codec_context.initial_padding) + bytes(skip)[4:])
            packet.set_sidedata(skip)
        yield packet
    yield from packets


def _to_format(block: np.ndarray, form: av.AudioFormat, bits: int | None) -> np.ndarray:
    dtype = np.dtype(format_dtypes[form.name])
    if dtype.kind != "f":
        depth = bits or form.bits
        steps = 2.0 ** (depth - 1)
        block = np.rint(np.multiply(block, steps, dtype=np.float64 if depth > 24 else None)).clip(-steps, steps - 1)
        block *= 2 ** (form.bits - depth)
        block += 128 * (dtype.kind == "u")
    if form.is_planar:
        return block.astype(dtype, order="C")
    return np.stack(list(block), 1, dtype=dtype, casting="unsafe").reshape(1, -1)


def resample(blocks: Iterable[np.ndarray], audio: AudioStream, rate: int) -> Iterator[np.ndarray]:
    if rate == audio.sample_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(audio.sample_rate, rate, audio.channels)
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block.T, np.float32)).T
    yield resampler.resample_chunk(np.zeros((0, audio.channels), np.float32), last=True).T


def _encode_vorbis(
    output: OutputContainer, blocks: Iterable[np.ndarray], channels: int, rate: int, start_s: Fraction, stack: ExitStack
) -> tuple[Stream, Iterator[av.Packet]]:
    """PyAV has no libvorbis, so libsndfile encodes a nameless file beside the output, whose packets are copied."""
    import soundfile

    folder = Path(output.name.removeprefix("file:")).parent
    scratch = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder))  # noqa: SIM115
    order = _VORBIS_ORDER.get(channels, list(range(channels)))
    no_room = OSError(errno.ENOSPC, "there is no room for its audio")
    try:
        with soundfile.SoundFile(
            scratch.fileno(), "w", rate, channels, "VORBIS", format="OGG", closefd=False, compression_level=0.35
        ) as file:
            for block in blocks:
                for start in range(0, block.shape[1], _VORBIS_BLOCK):
                    file.write(block[order, start : start + _VORBIS_BLOCK].T)
        scratch.seek(0)
        encoded = stack.enter_context(av.open(scratch, "r", "ogg"))
    except (soundfile.SoundFileError, av.FFmpegError) as error:
        raise no_room from error
    stream = output.add_stream_from_template(encoded.streams[0])

    def packets() -> Iterator[av.Packet]:
        end = 0
        for packet in encoded.demux():
            if packet.size:
                # Ogg takes the file's length from the last packet's duration, padding included.
                packet.duration = min(packet.duration or 0, file.frames - (packet.pts or 0))
                end = (packet.pts or 0) + packet.duration
                if output.format.name != "ogg" and (packet.pts or 0) < 0:  # it holds no samples, yet would delay all
                    packet.pts = packet.dts = 0
                shift(packet, start_s).stream = stream
                yield packet
        if end < file.frames - 2048:  # libsndfile does not report every failed write
            raise no_room

    return stream, packets()
