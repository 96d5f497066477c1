"""Clean a file with the help of others that hold the same music: estimate it for a whole team, then use it in each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bgmsep.backend.arrays import power
from bgmsep.dsp.smoothing import ramp
from bgmsep.methods.reporting import flagged_spans
from bgmsep.pipeline.common_music import Verdict, judge
from bgmsep.pipeline.engine import AnyEngine, Result
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.separator import Separator
from bgmsep.support.findings import SHARED_METHOD, Findings, TrackMatch
from bgmsep.tracks.cells import TINY, energy, over_frames, pool, spread
from bgmsep.tracks.joint import Model
from bgmsep.tracks.sharing import Common, from_mid_side, to_mid_side
from bgmsep.tracks.survey import Surveys
from bgmsep.tracks.teams import Sharing, Team

ESTIMATE_PARTS = ("music", "trust", "probe")
_LEAST_EXPLAINED = 0.25  # of the power of the blind music; with less, the clip has other music than the shared track
_LEAST_LOOPED = 0.8  # the same within one file, where it is often only some instruments that repeat
_EXPLAINED_REACH = 10  # frames on each side
_STEP = 128  # samples between the stored values of a curve


def estimate_team(surveys: Surveys, team: Team, blind: Separator) -> None:
    """Store each served stretch's music in mid and side, the trust in it at each moment, and a probe of its audio."""
    common = Common(surveys, team)
    verdict, sources = judge(common, blind), [seat.clip.path for seat in team.seats]
    least = _LEAST_EXPLAINED if len(set(sources)) > 1 else _LEAST_LOOPED
    for number, (seat, reading) in enumerate(zip(team.seats, common.readings, strict=True)):
        channels = _music_of(common, verdict, number, least) if seat.served else []
        for stretch in seat.served:
            start, end = (round(time_s * seat.clip.sample_rate) for time_s in stretch[1:])
            frames = reading.frames_at(steps := np.arange(start, end + _STEP, _STEP))
            music = np.zeros((seat.clip.channels, end - start), np.float32)
            # A silent side holds no music.
            trust = np.stack([np.full(len(frames), not reading.is_audible(n), np.float32) for n in range(len(music))])
            for channel, (spectrum, trusted) in enumerate(channels):
                music[channel] = reading.in_file(spectrum, channel, start, end - start)
                trust[channel] = np.interp(frames, np.arange(len(trusted)), trusted)
            for part, array in zip(ESTIMATE_PARTS, (music, trust, reading.mid_at(steps[:-1])), strict=True):
                surveys.save(f"{team.name_of(stretch)}.{part}", array, sources)


def _music_of(common: Common, verdict: Verdict, seat: int, least: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """For mid and perhaps side: the music's spectrum, and the frames in which it is better than the blind one."""
    frames, results = common.channels[0].models[seat].frames, list[tuple[np.ndarray, np.ndarray]]()
    trusted, share = verdict.has_music[frames], None
    for channel in (channel for channel in common.channels if seat in channel.models):
        model, trusted = channel.models[seat], trusted & (channel.partners(seat) > 0)
        if not trusted.any():
            return results or [(np.zeros_like(model.spectrum), trusted)]
        music = channel.music(seat)
        if share is None:  # mid decides for both
            cells, allowed = pool(power(music)), 1 - verdict.spared[:, frames]
            trusted = trusted & _explains(model, cells * allowed**2, trusted, least)
            # What the estimate has already left out of the common sound counts as spared.
            left_out = np.sqrt(model.mixing_power * verdict.power[:, frames] / (cells + TINY)).clip(1)
            share = spread((allowed * left_out).clip(max=1))
        music *= share
        # The other frames overlap these, so they need an estimate too.
        music[:, ~trusted] = model.spectrum[:, ~trusted] * spread(1 - model.kept[:, ~trusted])
        results.append((music, trusted))
    return results


def _explains(model: Model, music_power: np.ndarray, known: np.ndarray, least: float) -> np.ndarray:
    shared, alone = (
        over_frames(energy(cells) * known, _EXPLAINED_REACH)
        for cells in (music_power, model.observed * (1 - model.kept) ** 2)
    )
    return shared > least * alone


@dataclass(frozen=True)
class SharingEngine:
    """Takes the place of a `Separator`'s engine for one file. Where no partner helps, the result is that engine's."""

    blind: AnyEngine
    surveys: Surveys
    sharings: Sequence[Sharing]
    has_tracks: bool  # a track that the bank has is known better than any that can be learned

    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        by_start = {round(sharing.stretch.start_s, 3): sharing for sharing in self.sharings}
        for request in requests:
            # A request with a method of its own is a first pass, which only looks at the chunk.
            sharing = None if request.method else by_start.get(round(request.start_s, 3))
            yield self._separate(request, sharing) if sharing else next(self.blind([request]))

    def _separate(self, request: ChunkRequest, sharing: Sharing) -> Result:
        audio, name = request.audio, sharing.name
        music, trust, probe = (self.surveys.load(f"{name}.{part}") for part in ESTIMATE_PARTS)
        # It may be another of the file's audio tracks.
        if music.shape != audio.shape or not np.std(audio[:, ::_STEP].mean(0) - probe) < 0.03 * probe.std():
            return next(self.blind([request]))
        spans = flagged_spans(trust[0] > 0.5, _STEP / request.sample_rate, audio.shape[1] / request.sample_rate)
        found = []
        if self.has_tracks or trust.min() < 1:
            if (blind := next(self.blind([request]))).findings.tracks or not spans:
                return blind
            masked, found = to_mid_side(blind.music), [blind.findings]
            music = masked + (music - masked) * ramp(trust, _STEP, audio.shape[1])
        start_s, end_s, place = round(spans[0][0], 5), round(spans[-1][1], 5), sharing.place
        offset_s = round(max(place.at(start_s), 0.0), 5)
        match = TrackMatch(sharing.team.track, start_s, end_s, offset_s, round(place.speed, 6))
        music = from_mid_side(music).astype(audio.dtype)
        findings = Findings.merge([*found, Findings((SHARED_METHOD,), spans, tracks=(match,), used_network=True)])
        whole, removed = (float(np.square(sound, dtype=float).sum()) for sound in (audio, music))
        return Result(music, findings, whole, removed, is_finite=True)
