"""Open a file, and read its packets on one clock."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from bgmsep.errors import MediaError
from bgmsep.media.folders import MEDIA_SUFFIXES
from bgmsep.media.riff import is_joined
from bgmsep.support.files import stamp

LONGEST_GAP_S = 3600
HEAD_BYTES = 1024  # that tell what kind of file it is
TINY_TS_BYTES = 2048  # FFmpeg takes a shorter transport stream for another format
# These open other files or devices, which a file of any name could then pull into an output.
_PLAYLISTS = "avisynth concat dash hls image2 imf lavfi mlv rtp rtsp sap sdp vapoursynth vobsub webm_dash_manifest"
_INPUT_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join(av.formats_available - set(_PLAYLISTS.split())),
    "merge_pmt_versions": "1",  # a TS stream that moves to another PID is still that stream
}
# Files that can be joined end to end, each with the longest pause that is not taken for a new clock.
_JOINABLE = {"mpegts": 10, "mpeg": 10, "flv": math.inf, "matroska": math.inf}
_SEGMENT = b"\x18\x53\x80\x67"  # the Matroska element that holds one recording
_ENDLESS_WAV = re.compile(
    rb"data.[\xef-\xff]\xff\x7f", re.DOTALL
)  # SoX states just under 2 GiB when it writes to a pipe
# Below this score FFmpeg only guesses a format, and it finds some, such as "adp", in raw PCM.
_SURE_SCORE = 50
_FRAMED = ("mp3", "aac", "loas", "ac3", "eac3", "dts", "flac", "mpeg", "mpegts")  # which score low when they are short
_SIGNATURE = re.compile(rb"ID3|\x1aE\xdf\xa3|.{0,4}[A-Za-z]{4}", re.DOTALL)
_LONGEST_OVERLAP_S = 0.5
_LONGEST_TRAILER_BYTES = 1 << 16


@contextmanager
def open_input(path: Path, format: str | None = None) -> Iterator[InputContainer]:
    if not path.is_file():
        raise MediaError(f"{path} {'is not a file' if path.exists() else 'does not exist'}; check the path")
    if path.stat().st_size < TINY_TS_BYTES and re.fullmatch(b"(G.{187})+", path.read_bytes(), re.DOTALL):
        format = "mpegts"
    try:
        head = head_of(path)
    except OSError as error:
        raise unreadable(path, error.strerror) from error
    # "file:" keeps a colon in the name from being read as a protocol.
    with open_source(f"file:{path}", path, head, format) as container:
        yield container


@contextmanager
def open_source(
    source: Any, name: Path, head: bytes, format: str | None = None, **options: str
) -> Iterator[InputContainer]:
    """What FFmpeg finds in `source`, an address or an object with a `read` method, which starts with `head`."""
    formless = MediaError(
        f"cannot read {name}: no format was recognised, and raw PCM has none; "
        "send WAV, as from `ffmpeg -f wav`, or another complete audio or video file"
    )
    try:
        container = av.open(source, "r", format, options=_input_options(head) | options)
    except (av.FFmpegError, OSError) as error:
        is_unnamed = name.suffix.lower() not in MEDIA_SUFFIXES
        if not isinstance(error, OSError) and head and is_unnamed and not _SIGNATURE.match(head):
            raise formless from error
        raise unreadable(name, error.strerror if head else "it is empty") from error
    with container:
        is_named = format or name.suffix.lower()[1:] in container.format.extensions
        if container.probe_score < _SURE_SCORE and not is_named and format_of(container) not in _FRAMED:
            raise formless
        yield container


def check_single(path: Path, container: InputContainer) -> None:
    if is_joined(path, format_of(container)):
        raise MediaError(
            f"{path} is several files joined end to end, and only the first would be read; "
            "give them one at a time, or join them with FFmpeg's concat filter"
        )


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _input_options(head: bytes) -> dict[str, str]:
    """FFmpeg's options for an input that starts with these bytes."""
    if head[8:12] != b"WAVE":
        return _INPUT_OPTIONS
    # FFmpeg searches a WAV for hidden DTS, which takes as long as cleaning it. One packet is enough to tell.
    return _INPUT_OPTIONS | {"max_probe_packets": "1", "ignore_length": "1" if _ENDLESS_WAV.search(head) else "0"}


def unreadable(path: Path, cause: str | None) -> MediaError:
    return MediaError(f"cannot read {path}: {cause}; check that it is a complete audio or video file, not a playlist")


def format_of(container: InputContainer) -> str:
    """The demuxer's first name, such as "mov" for MP4."""
    return container.format.name.partition(",")[0]


def codec_of(stream: Stream) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else stream.name or "unknown"


def is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def is_video(stream: Stream) -> bool:
    return stream.type == "video" and not is_cover(stream)


def side_data_of(container: InputContainer) -> frozenset[str]:
    """The kinds of record that go with its video, such as "display_matrix" for a rotation."""
    contexts = [stream.codec_context for stream in container.streams if is_video(stream)]
    return frozenset(kind for context in contexts if context for kind in context.coded_side_data)


def start_of(stream: Stream) -> Fraction:
    return (stream.start_time or 0) * (stream.time_base or Fraction(0))


def default_audio(container: InputContainer) -> av.AudioStream | None:
    """The audio stream that a player would choose."""
    return max(
        container.streams.audio,
        key=lambda s: (is_decodable(s), bool(s.disposition & Disposition.default)),
        default=None,
    )


def is_decodable(stream: av.AudioStream) -> bool:
    return bool(stream.codec_context and stream.codec_context.sample_rate and stream.codec_context.layout.nb_channels)


def origin_of(container: InputContainer) -> Fraction:
    """The timestamp of time 0: where the video or the audio first plays."""
    starts = [start_of(s) for s in container.streams if s.start_time is not None and (is_video(s) or s.type == "audio")]
    return min(starts, default=Fraction(0))


class Clock(NamedTuple):
    """How to make the timestamps of recordings that were joined end to end run on."""

    offsets_s: tuple[Fraction, ...] = ()  # for each recording; empty if there is only one
    end_s: float = 0.0
    unread_share: float = 0.0  # of the file's bytes, after the last packet


def clock_of(container: InputContainer) -> Clock:
    if format_of(container) not in _JOINABLE or not container.name.startswith("file:"):
        return Clock()
    path = Path(container.name.removeprefix("file:"))
    return Clock() if format_of(container) == "matroska" and _is_one_segment(path) else _scan(path, tuple(stamp(path)))


def _is_one_segment(path: Path) -> bool:
    """Whether a Matroska file's first recording states a size that fills it, which spares a pass over it."""
    with path.open("rb") as file:
        header, _, rest = file.read(128).partition(_SEGMENT)
    width = 9 - rest[0].bit_length() if rest else 0
    size = int.from_bytes(rest[:width]) % 128**width
    return size != 128**width - 1 and len(header) + 4 + width + size >= path.stat().st_size  # all ones is "unknown"


@lru_cache(maxsize=8)
def _scan(path: Path, _stamp: tuple[int, ...]) -> Clock:
    """Each recording starts as early as it can without any stream overlapping itself."""
    spans: list[dict[int, tuple[Fraction, Fraction]]] = []  # each stream's first and last decoding time
    with open_input(path) as container:
        ticks: dict[tuple[int, int], list[int]] = {}
        read = 0
        with suppress(av.FFmpegError):  # decoding meets it too, and reports it
            for packet, number in _numbered(container):
                read = max(read, (packet.pos or 0) + packet.size)
                if packet.dts is not None and _keeps_time(packet):
                    span = ticks.setdefault((number, packet.stream_index), [packet.dts, packet.dts])
                    span[1] = max(span[1], packet.dts + (packet.duration or 1))
        unread_share = 1 - read / (container.size or 1) if (container.size or 0) - read > _LONGEST_TRAILER_BYTES else 0
        for (number, index), (first, last) in sorted(ticks.items()):
            base = Fraction(1) * container.streams[index].time_base
            spans += [{}] * (number == len(spans))
            spans[number][index] = first * base, last * base
    offsets_s: list[Fraction] = []
    ends_s: dict[int, Fraction] = {}
    for streams in spans:
        gaps_s = (ends_s[index] - first_s for index, (first_s, _) in streams.items() if index in ends_s)
        offsets_s.append(max(gaps_s, default=Fraction(0)))
        ends_s |= {index: last_s + offsets_s[-1] for index, (_, last_s) in streams.items()}
    if len(spans) < 2:
        return Clock(unread_share=unread_share)
    return Clock(tuple(offsets_s), float(max(ends_s.values())), unread_share)


def _numbered(container: InputContainer) -> Iterator[tuple[av.Packet, int]]:
    """Every packet, with the number of the recording that it belongs to. Streams cross a joint one by one."""
    longest_pause_s = _JOINABLE[format_of(container)]
    reach_s: list[float] = []  # of each recording, so far
    seen: dict[int, tuple[int, float]] = {}  # each stream's recording and time
    for packet in container.demux():
        number, last_s = seen.get(packet.stream_index, (max(len(reach_s) - 1, 0), -math.inf))
        if _keeps_time(packet):
            time_s = decode_time_s(packet)
            if reach_s and not last_s - _LONGEST_OVERLAP_S < time_s < reach_s[number] + longest_pause_s:
                number = max(number + 1, len(reach_s) - 1)
            reach_s += [time_s] * (number == len(reach_s))
            reach_s[number] = max(reach_s[number], time_s)
            seen[packet.stream_index] = number, time_s
        yield packet, number


def _keeps_time(packet: av.Packet) -> bool:
    return packet.dts is not None and packet.stream is not None and packet.stream.type in ("audio", "video")


def packets(container: InputContainer, streams: Sequence[Stream]) -> Iterator[av.Packet]:
    """The packets of these streams, on a clock that never restarts. Seek first only if `clock_of` has no offsets."""
    wanted = {stream.index for stream in streams}
    if offsets_s := clock_of(container).offsets_s:
        return (shift(p, offsets_s[n]) for p, n in _numbered(container) if p.stream and p.stream.index in wanted)
    for stream in container.streams:
        stream.discard = Discard.default if stream.index in wanted else Discard.all
    return container.demux(*streams)


def packets_as_they_come(container: InputContainer) -> Iterator[av.Packet]:
    """Every packet, in one pass. Where the clock restarts, the first stream to cross the joint says by how much."""
    if format_of(container) not in _JOINABLE:
        yield from container.demux()
        return
    offsets_s, ends_s = [Fraction(0)], dict[int, float]()
    for packet, number in _numbered(container):
        if number == len(offsets_s):
            offsets_s.append(Fraction(ends_s.get(packet.stream_index, max(ends_s.values())) - decode_time_s(packet)))
        shift(packet, offsets_s[number])
        if _keeps_time(packet):
            ends_s[packet.stream_index] = decode_time_s(packet) + float((packet.duration or 1) * packet.time_base)
        yield packet


def shift(packet: av.Packet, by_s: Fraction) -> av.Packet:
    if by_s and packet.time_base:
        ticks = round(by_s / packet.time_base)
        packet.pts, packet.dts = (None if time is None else time + ticks for time in (packet.pts, packet.dts))
    return packet


def decode_time_s(packet: av.Packet) -> float:
    ticks, base = packet.pts if packet.dts is None else packet.dts, packet.time_base
    return -math.inf if ticks is None or not base else ticks * base.numerator / base.denominator
