"""Music tracks in a bank: storing them, finding them, and reading parts back."""

import hashlib
import io
import json
import math
import sqlite3
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array
from bgmsep.backend.transfers import Resident
from bgmsep.bank import fingerprint
from bgmsep.bank.database import Checksums, record_checksum, reporting
from bgmsep.bank.fingerprint import FRAME_S
from bgmsep.bank.lookup import IndexCandidate, look_up
from bgmsep.dsp.channels import downmix
from bgmsep.errors import BankError, InputError

LONGEST_TRACK_S = 3600
_BLOCK_SAMPLES = 1 << 16  # each is a FLAC file of its own, so that a part is read quickly
_GAP_FRAMES = 1000  # between tracks in the index, so that votes never mix two
_COMPANDED_LEVELS = (np.arange(-128, 128) * np.abs(np.arange(-128, 128)) / 127**2).astype(np.float32)


@dataclass(frozen=True)
class Track:
    id: int
    name: str
    sample_rate: int
    channels: int
    samples: int

    @property
    def duration_s(self) -> float:
        return self.samples / self.sample_rate


class Candidate(NamedTuple):
    """A track that may be in a clip."""

    track: Track
    offset_s: float  # the time in the track at the clip's first sample; negative if it starts later
    speed: float
    votes: int


class Prepared(NamedTuple):
    """A track's audio, and all that is derived from it."""

    name: str
    sample_rate: int
    audio: np.ndarray  # float32 (1 or 2, samples), with a peak of 1
    mono_8k: np.ndarray
    fingerprints: np.ndarray


def prepare(name: str, audio: np.ndarray, sample_rate: int) -> Prepared:
    if audio.shape[1] > LONGEST_TRACK_S * sample_rate:
        raise InputError(f"the track {name} is over an hour long; split it into its pieces")
    peak = max(float(audio.max(initial=0)), -float(audio.min(initial=0)))
    if not math.isfinite(peak):
        raise InputError(f"the track {name} holds NaN or infinite samples; repair it")
    audio = (audio if len(audio) <= 2 else downmix(audio)[None]).astype(np.float32) / np.float32(max(peak, 1e-30))
    mono_8k = fingerprint.to_mono_8k(audio, sample_rate)
    return Prepared(name, sample_rate, audio, mono_8k, fingerprint.fingerprint(mono_8k[None], fingerprint.TRACK))


def prepare_file(path: Path) -> Prepared:
    from bgmsep import media

    name = path.name.encode(errors="replace").decode()
    return prepare(name, *media.read(path, end_s=LONGEST_TRACK_S + 1))


class Tracks:
    """What finding and cancelling need of a set of tracks."""

    tracks: list[Track]
    is_named = False  # whether the user gave it as a reference, which is worth a slower search

    def find(self, fingerprints: Array, middles: Array) -> list[list[Candidate]]:
        """For each clip of a batch, the tracks that match its fingerprints, best first. Reads no audio."""
        if not self.tracks:
            return [[] for _ in range(middles.shape[0])]
        index, starts = self._index

        def candidate(hit: IndexCandidate) -> Candidate:
            number = np.searchsorted(starts, hit.anchor, side="right") - 1
            return Candidate(self.tracks[number], float(hit.frame - starts[number]) * FRAME_S, hit.speed, hit.votes)

        return [list(map(candidate, hits)) for hits in look_up(index.beside(fingerprints), fingerprints, middles)]

    def mono_8k(self, track: Track, start: int, samples: int) -> np.ndarray:
        """Part of the track in mono at 8 kHz; zeros outside the track."""
        raise NotImplementedError

    def audio(self, track: Track, start: int, samples: int) -> np.ndarray:
        """Part of the track as (channels, samples); zeros outside it."""
        raise NotImplementedError

    def _fingerprints(self) -> Iterator[np.ndarray]:
        raise NotImplementedError

    @cached_property
    def _index(self) -> tuple[Resident, np.ndarray]:
        """Every fingerprint, sorted, with the tracks laid end to end; and each track's first frame."""
        starts = np.cumsum([0, *(int(track.duration_s / FRAME_S) + _GAP_FRAMES for track in self.tracks)])
        if starts[-1] >= fingerprint.MOST_FRAMES:
            raise BankError("the bank holds over 6,000 hours of music; split it into several")
        placed = zip(self._fingerprints(), starts, strict=False)
        index = np.concatenate([fingerprints + np.uint64(start) for fingerprints, start in placed])
        index.sort()
        return Resident(index), starts


class OneTrack(Tracks):
    """The track that the user named, kept in memory as it came."""

    is_named = True

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self.tracks = [Track(0, prepared.name, prepared.sample_rate, *prepared.audio.shape)]

    def mono_8k(self, track: Track, start: int, samples: int) -> np.ndarray:
        return excerpt(self._prepared.mono_8k, start, samples)

    def audio(self, track: Track, start: int, samples: int) -> np.ndarray:
        return excerpt(self._prepared.audio, start, samples)

    def _fingerprints(self) -> Iterator[np.ndarray]:
        yield self._prepared.fingerprints


class StoredTracks(Tracks):
    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self._connection, self._path = connection, path
        rows = connection.execute("SELECT id, name, sample_rate, channels, samples FROM tracks ORDER BY id")
        self.tracks = [Track(*row) for row in rows]
        self._checksums = Checksums(connection)
        for track in self.tracks:
            if not all(isinstance(size, int) for size in (track.sample_rate, track.channels, track.samples)):
                raise sqlite3.DatabaseError(f"garbled row of track {track.id}")
            self._checksums.checked(f"row of track {track.id}", _row_bytes(astuple(track)[1:]))

    def mono_8k(self, track: Track, start: int, samples: int) -> np.ndarray:
        with reporting(self._path), self._connection.blobopen("sketches", "packed", track.id, readonly=True) as blob:
            blob.seek(min(max(start, 0), len(blob)))
            packed = blob.read(max(samples + min(start, 0), 0))
            if 0 in packed:  # the levels run from 1 to 255
                raise sqlite3.DatabaseError(f"garbled 8 kHz copy of track {track.id}")
        return excerpt(_COMPANDED_LEVELS[np.frombuffer(packed, np.uint8)], min(start, 0), samples)

    def audio(self, track: Track, start: int, samples: int) -> np.ndarray:
        first, last = max(start, 0) // _BLOCK_SAMPLES, (min(start + samples, track.samples) - 1) // _BLOCK_SAMPLES
        blocks = [self._block(track, number, "float32").T for number in range(first, last + 1)]
        joined = np.concatenate([np.zeros((track.channels, 0), np.float32), *blocks], axis=1)
        return excerpt(joined, start - first * _BLOCK_SAMPLES, samples)

    def verify(self) -> None:
        """Read every track whole, and compare it with its hash."""
        with reporting(self._path):
            digests = dict(self._connection.execute("SELECT id, digest FROM tracks"))
            for track in self.tracks:
                self._packed("sketches", "sketch", track)
                self._packed("prints", "prints", track)
                hashed = hashlib.sha256()
                for number in range(math.ceil(track.samples / _BLOCK_SAMPLES)):
                    hashed.update(self._block(track, number, "int16").astype("<i2").tobytes())
                if hashed.hexdigest() != digests[track.id]:
                    raise sqlite3.DatabaseError(f"garbled audio of track {track.id}")

    def _block(self, track: Track, number: int, dtype: str) -> np.ndarray:
        """As (samples, channels). FLAC has checksums of its own."""
        import soundfile

        shape = min(track.samples - number * _BLOCK_SAMPLES, _BLOCK_SAMPLES), track.channels
        query = "SELECT flac FROM blocks WHERE track = ? AND number = ? AND typeof(flac) = 'blob'"
        with reporting(self._path, soundfile.SoundFileError):
            for (flac,) in self._connection.execute(query, (track.id, number)).fetchall():
                block, _ = soundfile.read(io.BytesIO(flac), _BLOCK_SAMPLES, dtype=dtype, always_2d=True)
                if block.shape == shape:
                    return block
            raise sqlite3.DatabaseError(f"garbled audio of track {track.id}")

    def _packed(self, table: str, part: str, track: Track) -> bytes:
        rows = self._connection.execute(f"SELECT packed FROM {table} WHERE track = ?", (track.id,)).fetchall()
        return self._checksums.checked(f"{part} of track {track.id}", rows[0][0] if rows else None)

    def _fingerprints(self) -> Iterator[np.ndarray]:
        with reporting(self._path):
            for track in self.tracks:
                packed = self._packed("prints", "prints", track)
                yield np.frombuffer(packed, "<u8", len(packed) // 8)


class EncodedTrack(NamedTuple):
    """A track as a bank holds it. Making one takes the time, and needs no connection."""

    row: tuple[str, str, int, int, int]
    mono_8k: bytes
    fingerprints: bytes
    blocks: list[bytes]


def _row_bytes(row: tuple) -> bytes:
    return json.dumps(row).encode()


def encode_file(path: Path) -> EncodedTrack:
    return encode(prepare_file(path))


def encode(track: Prepared) -> EncodedTrack:
    import soundfile

    pcm, blocks = _pcm(track), []
    for start in range(0, len(pcm), _BLOCK_SAMPLES):
        flac, block = io.BytesIO(), pcm[start : start + _BLOCK_SAMPLES]
        # The true rate is in `tracks`; FLAC refuses some.
        soundfile.write(flac, block, 44100, "PCM_16", format="FLAC", compression_level=0.4)
        blocks.append(flac.getvalue())
    companded = np.rint(np.sign(track.mono_8k) * np.sqrt(np.abs(track.mono_8k).clip(max=1)) * 127 + 128)
    row = (track.name, hashlib.sha256(pcm.data).hexdigest(), track.sample_rate, len(track.audio), len(pcm))
    return EncodedTrack(row, companded.astype(np.uint8).tobytes(), track.fingerprints.astype("<u8").tobytes(), blocks)


def _pcm(track: Prepared) -> np.ndarray:
    return np.rint(track.audio.T * 32767).astype("<i2", order="C")


def store(connection: sqlite3.Connection, track: EncodedTrack) -> None:
    """Add a track, unless the same audio is there already."""
    cursor = connection.execute("INSERT OR IGNORE INTO tracks VALUES (NULL, ?, ?, ?, ?, ?)", track.row)
    if cursor.rowcount:
        connection.execute("INSERT INTO sketches VALUES (?, ?)", (cursor.lastrowid, track.mono_8k))
        connection.execute("INSERT INTO prints VALUES (?, ?)", (cursor.lastrowid, track.fingerprints))
        name, _, *sizes = track.row
        stored = {"row": _row_bytes((name, *sizes)), "sketch": track.mono_8k, "prints": track.fingerprints}
        for part, value in stored.items():
            record_checksum(connection, f"{part} of track {cursor.lastrowid}", value)
        blocks = ((cursor.lastrowid, number, flac) for number, flac in enumerate(track.blocks))
        connection.executemany("INSERT INTO blocks VALUES (?, ?, ?)", blocks)


def excerpt(audio: np.ndarray, start: int, samples: int) -> np.ndarray:
    """Part of (..., samples) as float32, with zeros outside it."""
    out = np.zeros((*audio.shape[:-1], samples), np.float32)
    part = audio[..., max(start, 0) : max(start + samples, 0)]
    out[..., max(-start, 0) : max(-start, 0) + part.shape[-1]] = part
    return out
