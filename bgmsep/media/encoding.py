"""Turn blocks of samples into coded packets."""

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
from bgmsep.media.reading import Sound, open_input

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
    sound: Sound,
    encoding: Encoding,
    start_s: Fraction,
    stack: ExitStack,
) -> tuple[Stream, Iterator[av.Packet]]:
    """Add a sound stream to `output`, and give its packets, the first at `start_s`."""
    blocks = resample(blocks, sound, encoding.sample_rate)
    if encoding.codec == "vorbis":
        return _encode_vorbis(output, blocks, sound.channels, encoding.sample_rate, start_s, stack)
    # A file that names no layout has its channels in the usual order.
    unnamed = "channels" in sound.layout.name and (sound.channels <= 2 or not encoding.codec.startswith("pcm_"))
    layout = av.AudioLayout(f"{sound.channels}c") if unnamed else sound.layout
    if encoding.codec in ("aac", "opus"):
        layout = av.AudioLayout(layout.name.replace("5.1(side)", "5.1").replace("5.0(side)", "5.0"))
    stream = output.add_stream(
        encoding.encoder, encoding.sample_rate, encoding.options, layout=layout, format=encoding.sample_format
    )
    assert isinstance(stream, av.AudioStream)
    form = stream.codec_context.format
    assert form is not None
    stream.codec_context.bit_rate = encoding.bit_rate
    stream.time_base = Fraction(1, encoding.sample_rate)

    def packets() -> Iterator[av.Packet]:
        position = round(start_s * encoding.sample_rate)
        for block in blocks:
            if block.shape[1]:
                frame = av.AudioFrame.from_ndarray(_to_format(block, form, encoding.bits), form.name, layout)
                frame.sample_rate, frame.time_base, frame.pts = (
                    encoding.sample_rate,
                    Fraction(1, encoding.sample_rate),
                    position,
                )
                position += block.shape[1]
                yield from stream.encode(frame)
        yield from stream.encode(None)

    return stream, packets()


def _to_format(block: np.ndarray, form: av.AudioFormat, bits: int | None) -> np.ndarray:
    dtype = np.dtype(format_dtypes[form.name])
    if dtype.kind != "f":
        depth = bits or form.bits
        steps = 2.0 ** (depth - 1)
        block = np.rint(np.multiply(block, steps, dtype=np.float64 if depth > 24 else None)).clip(-steps, steps - 1)
        block *= 2 ** (form.bits - depth)
        block += 128 * (dtype.kind == "u")
    return (
        block.astype(dtype, order="C")
        if form.is_planar
        else np.stack(list(block), 1, dtype=dtype, casting="unsafe").reshape(1, -1)
    )


def resample(blocks: Iterable[np.ndarray], sound: Sound, rate: int) -> Iterator[np.ndarray]:
    if rate == sound.sample_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(sound.sample_rate, rate, sound.channels)
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block.T, np.float32)).T
    yield resampler.resample_chunk(np.zeros((0, sound.channels), np.float32), last=True).T


def _encode_vorbis(
    output: OutputContainer, blocks: Iterable[np.ndarray], channels: int, rate: int, start_s: Fraction, stack: ExitStack
) -> tuple[Stream, Iterator[av.Packet]]:
    """PyAV has no libvorbis, so libsndfile codes a scratch file, whose packets are then copied."""
    import soundfile

    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "sound.ogg")
    order = _VORBIS_ORDER.get(channels, list(range(channels)))
    with soundfile.SoundFile(scratch, "w", rate, channels, "VORBIS", compression_level=0.35) as file:
        for block in blocks:
            for start in range(0, block.shape[1], _VORBIS_BLOCK):
                file.write(block[order, start : start + _VORBIS_BLOCK].T)
    coded = stack.enter_context(open_input(scratch))
    stream = output.add_stream_from_template(coded.streams[0])

    def packets() -> Iterator[av.Packet]:
        for packet in coded.demux():
            if packet.size:
                # Ogg takes the file's length from the last packet's duration, padding included.
                packet.duration = min(packet.duration or 0, file.frames - (packet.pts or 0))
                yield move(packet, stream, start_s)

    return stream, packets()


def move(packet: av.Packet, stream: Stream, shift_s: Fraction) -> av.Packet:
    """Hand a demuxed packet to an output stream, later by `shift_s`."""
    if shift_s and packet.time_base:
        ticks = round(shift_s / packet.time_base)
        packet.pts, packet.dts = (None if time is None else time + ticks for time in (packet.pts, packet.dts))
    packet.stream = stream
    return packet
