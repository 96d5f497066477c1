"""Choose the container and codec that keep as much of the source as an output's name allows."""

import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av

from bgmsep.errors import MediaError
from bgmsep.media.folders import MEDIA_SUFFIXES, VIDEO_ENDINGS
from bgmsep.media.reading import Sound

# "none" marks what FFmpeg would write wrongly or only experimentally.
_MUXERS = {
    "m4a": "mp4",
    "m4v": "mp4",
    "m4b": "mp4",
    "qt": "mov",
    "oga": "ogg",
    "rf64": "wav",
    "dts": "none",
    "amr": "none",
    "w64": "none",
}
_DEMUXERS = {"adts": "aac", "opus": "ogg", "ogv": "ogg"}
# These cannot tell a decoder to skip an encoder's priming samples, so the sound is shifted instead.
_UNPRIMED_MUXERS = ("adts", "ac3", "eac3", "mp2", "avi", "flv", "asf", "mpeg", "svcd", "mpegts")
_PRIMING = {"aac": 1024, "mp3": 1105, "mp2": 481, "ac3": 256, "eac3": 256}
_PCM_MUXERS = {"wav": "le", "caf": "le", "aiff": "be", "au": "be"}  # with their byte order
_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_OPTIONS = {
    # Intensity stereo and noise substitution save bits that are not short here, and cost 5 dB of accuracy.
    "aac": {"aac_coder": "fast", "aac_is": "0", "aac_pns": "0"},
    "mp3": {"abr": "1"},  # PyAV's LAME runs out of buffer at a constant bit rate
}
_REUSED = frozenset(["aac", "ac3", "alac", "eac3", "flac", "mp2", "mp3", "opus", "wavpack", "wmav2"])
_FALLBACKS = {"ogg": "vorbis", "ogv": "vorbis", "opus": "opus", "webm": "opus", "matroska": "flac", "mxf": "pcm_s24le"}
_LOSSLESS = frozenset({"alac", "flac", "wavpack"})
_BITS_PER_CHANNEL = 96_000  # a second lossy coding should not be heard


@dataclass(frozen=True)
class Target:
    """A kind of file to write."""

    muxer: str
    holds_picture: bool
    codecs: frozenset[str]
    default_codec: str

    @classmethod
    def named(cls, path: Path) -> "Target":
        try:
            return cls._for_suffix(path.suffix.lower().lstrip("."))
        except (ValueError, av.FFmpegError) as error:
            raise MediaError(
                f"cannot write {path}: no sound format has that ending; use .wav, .flac or .mp4"
            ) from error

    @classmethod
    @cache
    def _for_suffix(cls, suffix: str) -> "Target":
        buffer = io.BytesIO()
        buffer.name = f"sound.{suffix}"  # FFmpeg picks the muxer by name
        if f".{suffix}" not in MEDIA_SUFFIXES:  # FFmpeg also knows playlists and such, which write many files
            raise ValueError(suffix)
        with av.open(buffer, "w", format=_MUXERS.get(suffix)) as probe:
            default = av.Codec(probe.default_audio_codec, "r").canonical_name
            muxer, codecs = probe.format.name, frozenset(probe.supported_codecs)
        preferred = "aac" if muxer in ("3gp", "3g2") else _FALLBACKS.get(muxer, default)
        if preferred != "vorbis":
            av.Codec(_ENCODERS.get(preferred, preferred), "w")  # raises if there is no encoder
        return cls(muxer, suffix in VIDEO_ENDINGS, codecs, preferred)

    def is_format_of(self, sound: Sound) -> bool:
        """Whether the source is already this kind of file."""
        return _DEMUXERS.get(self.muxer, self.muxer) in sound.container.split(",")


@dataclass(frozen=True)
class Encoding:
    """How to code the sound."""

    codec: str
    sample_rate: int
    bits: int | None  # of integer samples; None where peaks above full scale survive
    bit_rate: int = 0
    priming: int = 0  # samples that the encoder puts in front, and the container cannot hide

    @property
    def options(self) -> dict[str, str]:
        return _OPTIONS.get(self.codec, {})

    @property
    def encoder(self) -> str:
        return _ENCODERS.get(self.codec, self.codec)

    @property
    def sample_format(self) -> str:
        """The encoder's input format."""
        names = [form.name for form in av.Codec(self.encoder, "w").audio_formats or ()]
        wanted = ("flt", "dbl") if self.bits is None else ("u8", "s16") if self.bits <= 16 else ("s32",)
        fitting = [name for name in names if name.startswith(wanted)]
        return (fitting[-1:] if self.bits == 16 else fitting or names)[0]


def choose_encoding(sound: Sound, target: Target) -> Encoding:
    """The source's own codec and depth where the target can hold them; else the target's usual one."""
    codec = _choose_codec(sound, target)
    if codec.startswith("pcm_"):
        digits = "".join(filter(str.isdigit, codec)) or "16"  # A-law and µ-law take 16-bit samples
        return Encoding(codec, sound.sample_rate, None if codec.startswith("pcm_f") else int(digits))
    if codec in _LOSSLESS:
        return Encoding(codec, sound.sample_rate, 16 if sound.sample_format in ("u8", "s16") else 24)
    if codec == "vorbis":
        return Encoding(codec, sound.sample_rate if sound.sample_rate <= 192_000 else 48_000, None)
    rates = av.Codec(_ENCODERS.get(codec, codec), "w").audio_rates or [sound.sample_rate]
    rate = min((r for r in rates if r >= sound.sample_rate), default=max(rates))
    enough = min(_BITS_PER_CHANNEL, 4 * rate) * sound.channels
    bit_rate = max(enough, sound.bit_rate if codec == sound.codec else 0)
    if codec in ("ac3", "eac3"):  # these four have a short list of bit rates
        bit_rate = 448_000
    elif codec in ("mp2", "mp3"):
        bit_rate = 128_000 if rate < 32_000 else 192_000 if bit_rate <= 192_000 else 320_000
    if codec == "wmav2" and not (target.holds_picture and sound.has_picture):  # its decoder drops a frame
        return Encoding(codec, rate, None, bit_rate, -512 if rate <= 16_000 else -1024 if rate <= 22_050 else -2048)
    return Encoding(codec, rate, None, bit_rate, _PRIMING.get(codec, 0) if target.muxer in _UNPRIMED_MUXERS else 0)


def _choose_codec(sound: Sound, target: Target) -> str:
    is_pcm = sound.codec.startswith("pcm_")
    if target.muxer in _PCM_MUXERS:
        if is_pcm and target.is_format_of(sound):
            return sound.codec
        depths = {"u8": "s16", "s16": "s16", "s32": "s32" if "s32" in sound.codec else "s24", "dbl": "f64"}
        return f"pcm_{depths.get(sound.sample_format, 'f32')}{_PCM_MUXERS[target.muxer]}"
    reusable = sound.codec in _REUSED or (is_pcm and sound.codec not in ("pcm_dvd", "pcm_bluray"))
    if is_pcm and target.muxer == "mp4":
        reusable = sound.path.suffix.lower() == ".mp4"  # many players misread PCM there
    same_kind = target.is_format_of(sound) or target.muxer == "matroska"
    if reusable and same_kind and target.muxer != "opus" and {sound.codec, _ENCODERS.get(sound.codec)} & target.codecs:
        return sound.codec
    return target.default_codec
