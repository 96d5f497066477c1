"""Lay a team's files on one timeline, work out the sound that they have in common, and hand each its part."""

from dataclasses import replace

import numpy as np
import soxr

from bgmsep import media
from bgmsep.bank.fingerprint import MONO_RATE, step_to_8k
from bgmsep.bank.tracks import excerpt
from bgmsep.dsp.stft import Stft
from bgmsep.tracks import postfilter
from bgmsep.tracks.cells import analyse, spread, synthesise
from bgmsep.tracks.joint import Joint
from bgmsep.tracks.survey import Surveys
from bgmsep.tracks.teams import Seat, Team
from bgmsep.tracks.witnesses import Testimony, Witness, compare

_SILENT = 1e-6  # of the mid channel's power
_FEW_PARTNERS = 4  # with more, the postfilter gains too little for its time


class Reading:
    """A seat's file in mid and side, resampled to the timeline."""

    def __init__(self, seat: Seat, duration_s: float, rate: int, stft: Stft) -> None:
        clip, self._rate, self._stft = seat.clip, rate, stft
        origin = seat.offset_s * MONO_RATE * step_to_8k(clip.sample_rate)
        self._step = float(seat.speed * step_to_8k(clip.sample_rate) / step_to_8k(rate))
        self._from = min(max(round(origin), 0), clip.samples - 1)
        end = int(np.clip(round(origin + duration_s * rate * self._step) + 1, self._from + 1, clip.samples))
        blocks = media.AudioStream.open(clip.path, salvage=True).blocks(
            self._from / clip.sample_rate, end / clip.sample_rate
        )
        audio = excerpt(
            np.concatenate([np.zeros((clip.channels, 0), np.float32), *blocks], axis=1), 0, end - self._from
        )
        self._unchanged = sound = to_mid_side(audio)
        sound = sound if self._step == 1 else soxr.resample(sound.T, rate * self._step, rate).T
        self.start = max(round((self._from - origin) / self._step), 0)  # on the timeline, in samples
        self.end = self.start + sound.shape[1]
        self._lead = self.start % stft.hop_samples
        self.scales = sound.std(1)
        self._sound = np.pad(sound, [(0, 0), (self._lead, 0)])

    def is_audible(self, channel: int) -> bool:
        return channel < len(self.scales) and bool(self.scales[channel] ** 2 > _SILENT * self.scales[0] ** 2 + 1e-20)

    def spectrum(self, channel: int) -> np.ndarray:
        """From the frame of the timeline in which it starts, with a mean power near 1."""
        return analyse(self._sound[channel] / (self.scales[channel] + np.float32(1e-30)), self._stft)

    def in_file(self, spectrum: np.ndarray, channel: int, start: int, samples: int) -> np.ndarray:
        """Back from a `spectrum` to these samples of the file."""
        sound = synthesise(spectrum, self._stft, self._sound.shape[1])[self._lead :] * self.scales[channel]
        sound = sound if self._step == 1 else soxr.resample(sound, self._rate, self._rate * self._step)
        return excerpt(sound, start - self._from, samples)

    def mid_at(self, samples: np.ndarray) -> np.ndarray:
        return self._unchanged[0].take(samples - self._from, mode="clip")

    def frames_at(self, samples: np.ndarray) -> np.ndarray:
        """Samples of the file as fractional frames of its `spectrum`."""
        return ((samples - self._from) / self._step + self._lead) / self._stft.hop_samples


class Channel:
    """The joint estimate of mid or side, from the seats that have it."""

    def __init__(self, witnesses: dict[int, Witness], testimony: Testimony) -> None:
        self.joint = Joint(list(witnesses.values()), testimony)
        self.models = dict(zip(witnesses, self.joint.models, strict=True))
        self._supports = dict(zip(witnesses, testimony.supports, strict=True))
        # In each frame of the timeline, how many independent clips hold the track.
        self.depth = testimony.votes.sum(0) * testimony.supports.any((0, 1))

    def partners(self, seat: int) -> np.ndarray:
        """In each of the seat's frames, how many others bear it out."""
        return self._supports[seat][:, self.models[seat].frames].sum(0)

    def music(self, seat: int) -> np.ndarray:
        """The common sound (bins, frames) as the seat has it."""
        own = self.models[seat]
        if np.median(self.partners(seat)) > _FEW_PARTNERS:
            return spread(own.mixing) * self.joint.track[:, own.frames]
        helps = self._supports[seat].any(1)
        return postfilter.weigh(self.joint, own, [m for m, flag in zip(self.joint.models, helps, strict=True) if flag])


class Common:
    """What a team has in common. Mid and side are estimated apart, so a mono file helps a stereo one too."""

    def __init__(self, surveys: Surveys, team: Team) -> None:
        self.rate = rate = max(seat.clip.sample_rate for seat in team.seats if seat.served)
        self.stft = stft = Stft.for_rate(rate)
        self.readings = readings = [Reading(seat, team.duration_s, rate, stft) for seat in team.seats]
        self.samples = max(reading.end for reading in readings)

        mids = {}
        for number, (seat, reading) in enumerate(zip(team.seats, readings, strict=True)):
            start, end, spectrum = reading.start / stft.hop_samples, reading.end / stft.hop_samples, reading.spectrum(0)
            start_s = seat.offset_s + int(start) * stft.hop_samples / rate * seat.speed
            kept = surveys.kept(seat.clip, start_s, seat.speed, stft, rate, spectrum.shape)
            mids[number] = Witness(spectrum, kept, start, end)
        testimony = compare(list(mids.values()), stft.frame_count(self.samples))
        self.channels = [Channel(mids, testimony)]
        if len(stereo := [number for number in mids if readings[number].is_audible(1)]) > 1:
            sides = {n: replace(mids[n], spectrum=readings[n].spectrum(1)) for n in stereo}
            self.channels.append(Channel(sides, testimony.of(stereo)))


def to_mid_side(audio: np.ndarray) -> np.ndarray:
    return from_mid_side(audio) / len(audio)


def from_mid_side(audio: np.ndarray) -> np.ndarray:
    return audio if len(audio) == 1 else np.stack([audio[0] + audio[1], audio[0] - audio[1]])
