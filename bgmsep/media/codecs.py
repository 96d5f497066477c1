"""Choose the codec that keeps as much of the source as a container allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
from av.container import OutputContainer

from bgmsep.errors import MediaError
from bgmsep.media.containers import Target
from bgmsep.media.decode import AudioStream

_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_OPTIONS = {
    # Intensity stereo and noise substitution save bits that are not short here, and cost 5 dB of accuracy.
    "aac": {"aac_coder": "fast", "aac_is": "0", "aac_pns": "0"},
    "flac": {"strict": "experimental"},  # for 32 bits
    "mp3": {"abr": "1"},  # PyAV's LAME runs out of buffer at a constant bit rate, from 44.1 kHz
}
_LOSSY = ("aac", "ac3", "eac3", "mp2", "mp3", "opus", "vorbis", "wmav1", "wmav2")
_LOSSLESS = ("alac", "flac", "tta", "wavpack")
_BITS_PER_CHANNEL = 96_000  # a second lossy encoding should not be heard
_BIT_RATES = {"ac3": (448, 640), "eac3": (448, 640, 1024), "mp2": (192, 256, 384), "mp3": (192, 256, 320)}  # kbit/s
_HALF_RATE_MPEG_BITS = 160_000  # the most below 32 kHz


@dataclass(frozen=True)
class Encoding:
    """How to encode one audio track."""

    codec: str
    sample_rate: int
    layout: str
    bits: int | None  # of integer samples; None where peaks above full scale survive
    bit_rate: int = 0
    priming: int = 0  # samples that the encoder puts in front, and the container cannot hide

    def changes_from(self, audio: AudioStream, *, keeps_codec: bool) -> Iterator[str]:
        """Notes for the user, who with `keeps_codec` expects the source's."""
        if self.codec != audio.codec and keeps_codec:
            yield f"encoded as {self.codec}, since {audio.codec} cannot be written there"
        if self.bits and audio.codec.startswith("pcm_") and self.bits < audio.bits:
            yield f"reduced from {audio.bits} to {self.bits} bits"
        if self.sample_rate != audio.sample_rate:
            yield f"resampled to {self.sample_rate} Hz, as {self.codec} needs"

    def add_stream(self, output: OutputContainer) -> av.AudioStream:
        encoder = _ENCODERS.get(self.codec, self.codec)
        names = [form.name for form in av.Codec(encoder, "w").audio_formats or ()]
        wanted = ("flt", "dbl") if self.bits is None else ("u8", "s16") if self.bits <= 16 else ("s32",)
        fitting = [name for name in names if name.startswith(wanted)]
        form = (fitting[-1:] if self.bits == 16 else fitting or names)[0]
        options, bit_rate, muxer = _OPTIONS.get(self.codec, {}), self.bit_rate, output.format.name
        if self.codec == "aac" and muxer in ("adts", "mpegts") and self.layout in ("7.1", "8c"):
            options = options | {"aac_pce": "1"}  # ADTS has no number for this layout
        if self.codec == "mp3" and muxer == "avi" and self.sample_rate < 44_100:
            options, bit_rate = {}, min(bit_rate, 8 * self.sample_rate)  # AVI would count a larger frame as two
        stream = output.add_stream(encoder, self.sample_rate, options, layout=self.layout, format=form)
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate, stream.time_base = bit_rate, Fraction(1, self.sample_rate)
        if self.codec in _LOSSLESS and self.bits:
            stream.codec_context.bits_per_raw_sample = self.bits
        return stream


def choose_encoding(audio: AudioStream, target: Target, name: Path) -> Encoding:
    """The source's own codec, depth and layout where the target can hold them; else the target's usual ones."""
    for codec in _codecs(audio, target):
        for layout in _layouts(audio, codec):
            encoding = _encoding(audio, codec, layout)
            if (priming := _try(target, encoding)) is None:
                continue
            if codec.startswith("wma") and not (target.holds_video and audio.has_video):
                priming = -priming  # its decoder drops two frames, and alone the audio has no timestamps to say so
            return replace(encoding, priming=0 if target.hides_priming else priming)
    raise MediaError(
        f"cannot write {name}: that format does not hold {audio.channels} channel(s) at {audio.sample_rate} Hz; "
        f"use {'.mkv' if target.holds_video else '.wav'}"
    )


def _codecs(audio: AudioStream, target: Target) -> Iterator[str]:
    is_pcm = audio.codec.startswith(("pcm_", "adpcm_")) and audio.codec not in ("pcm_dvd", "pcm_bluray")
    is_held = target.demuxer == audio.container or target.also_holds == "*" or audio.codec in target.also_holds.split()
    if target.muxer == "opus" or (is_pcm and target.muxer == "mp4" and audio.path.suffix.lower() != ".mp4"):
        is_held = False  # the muxer would take it, but players would not
    if is_held and (is_pcm or audio.codec in _LOSSY + _LOSSLESS):
        yield audio.codec
    depths = {"u8": "s16", "s16": "s16", "s32": "s32" if audio.bits == 32 else "s24", "dbl": "f64"}
    depth = depths.get(audio.sample_format, "f32")
    for codec in target.defaults.split():
        yield f"pcm_{depth}{codec[-2:]}" if codec in ("pcm_le", "pcm_be") else codec


def _layouts(audio: AudioStream, codec: str) -> list[str]:
    """A file that names no layout has its channels in the usual order."""
    own, usual = audio.layout.name, f"{audio.channels}c"
    if own.endswith("channels") and (audio.channels <= 2 or not codec.startswith("pcm_")):
        return [usual, own]
    return [own.replace("(side)", "") if codec in ("aac", "opus") and own.startswith("5.") else own, usual]


def _encoding(audio: AudioStream, codec: str, layout: str) -> Encoding:
    if "pcm_" in codec:
        digits = "".join(filter(str.isdigit, codec)) or "16"  # A-law, µ-law and ADPCM take 16-bit samples
        return Encoding(codec, audio.sample_rate, layout, None if codec.startswith("pcm_f") else int(digits))
    if codec in _LOSSLESS:
        bits = 16 if audio.sample_format in ("u8", "s16") else 32 if codec == audio.codec and audio.bits == 32 else 24
        is_float = codec == audio.codec and audio.sample_format == "flt"
        return Encoding(codec, audio.sample_rate, layout, None if is_float else bits)
    if codec == "vorbis":
        return Encoding(codec, audio.sample_rate if audio.sample_rate <= 192_000 else 48_000, layout, None)
    rates = av.Codec(_ENCODERS.get(codec, codec), "w").audio_rates or [min(audio.sample_rate, 48_000)]
    rate = min((r for r in rates if r >= audio.sample_rate), default=max(rates))
    own = audio.bit_rate if codec == audio.codec else 0
    bit_rate = min(max(min(_BITS_PER_CHANNEL, 4 * rate) * audio.channels, own), 256_000 * audio.channels)
    if listed := _BIT_RATES.get(codec):
        bit_rate = 1000 * min((kbits for kbits in listed if 1000 * kbits >= own), default=listed[-1])
    return Encoding(codec, rate, layout, None, _HALF_RATE_MPEG_BITS if listed and rate < 32_000 else bit_rate)


@cache
def _try(target: Target, encoding: Encoding) -> int | None:
    """The encoder's priming samples, or None if it or the muxer refuses."""
    if encoding.codec == "vorbis":  # which libsndfile encodes
        return 0 if target.demuxer in ("ogg", "matroska") else None
    try:
        with target.trial() as trial:
            if target.muxer == "mxf":  # which has no files without video
                trial.add_stream("mpeg2video", 25, width=64, height=64)
            stream = encoding.add_stream(trial)
            trial.start_encoding()
            return stream.codec_context.initial_padding
    except (ValueError, av.FFmpegError):
        return None
