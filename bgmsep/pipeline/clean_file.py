"""Clean a file of any length: audio in, audio out, or video in, video out."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bgmsep.errors import InputError, MediaError
from bgmsep.media import AudioStream, write_like
from bgmsep.media.codecs import choose_encoding
from bgmsep.media.containers import Target, target_for
from bgmsep.media.mux import keeps_every_stream
from bgmsep.media.spool import Spool
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Reference, Separator, songs_of
from bgmsep.support.files import PathLike, Snapshot, check_outputs, draft_beside, writing
from bgmsep.support.findings import Findings, Span

if TYPE_CHECKING:
    from bgmsep.bank import Bank

Progress = Callable[[float, float], object]  # seconds done, and seconds in all


@dataclass(frozen=True)
class Job:
    """One file to clean, and what is known about it."""

    source: Path
    output: Path
    music_output: Path | None = None
    events: Sequence[Span] | None = None
    label: str | None = None
    has_music: bool | None = None  # False carries the sound over unheard
    track: int | None = None
    start_s: float = 0.0
    end_s: float | None = None
    converts: bool = False  # a format was asked for, so the output is of that kind whatever the source really is

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < (np.inf if self.end_s is None else self.end_s):
            raise InputError("the part to clean is empty; give a start from 0, and an end after it")

    @property
    def outputs(self) -> list[Path]:
        return [self.output, self.music_output] if self.music_output else [self.output]

    @property
    def is_part(self) -> bool:
        return self.start_s > 0 or self.end_s is not None


@dataclass(frozen=True)
class Cleaned:
    output: Path
    music_output: Path | None
    duration_s: float
    findings: Findings


def clean_file(
    source: PathLike,
    output: PathLike | None = None,
    method: str = "auto",
    *,
    events: Sequence[Span] | None = None,
    bank: "Bank | PathLike | None" = None,
    label: str | None = None,
    reference: Reference | None = None,
    all_music: bool = False,
    strength: float = 1.0,
    prior: bool | PathLike = True,
    device: str = "auto",
    format: str | None = None,
    save_music: bool = False,
    track: int | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    overwrite: bool = False,
) -> Cleaned:
    """Remove the music from an audio or video file. Takes the options of `separate`, and these:

    Args:
        output: Its extension chooses the format. The default is `name.clean.ext` beside the source.
        format: An extension for the default output, such as "wav" for a video's sound alone.
        save_music: Also write what was removed, as `name.music.ext`.
        track: The audio track to clean, from 1. The default is every one, or for one track's worth of output,
            the one a player would choose.
        start_s: With `end_s`, write only this part, by default as `name.preview.ext`.
        overwrite: Replace existing outputs. An input is never replaced.
    """
    job = Job(Path(source), Path(), events=events, label=label, track=track, start_s=start_s, end_s=end_s)
    job = name_outputs(job, None if output is None else Path(output), format, save_music)
    others = [Path(given) for given in (*songs_of(reference), bank, prior) if isinstance(given, str | Path)]
    check_outputs(job.outputs, [job.source, *others], overwrite=overwrite)
    separator = Separator(
        method, bank=bank, reference=reference, all_music=all_music, strength=strength, prior=prior, device=device
    )
    return clean(job, separator, overwrite=overwrite)


def name_outputs(job: Job, output: Path | None, format: str | None, save_music: bool) -> Job:
    """Fill in the job's outputs. An `output` that is a folder gets the source's name."""
    suffix = output_suffix(job.source, format)
    if output is None:
        output = job.source.with_name(f"{job.source.stem}.{'preview' if job.is_part else 'clean'}{suffix}")
    elif output.is_dir():
        output /= job.source.stem + suffix
    elif format and output.suffix.lower() != suffix:
        raise InputError(f"the output {output} does not end in {suffix}; give just one of the name and the format")
    return replace(job, output=output, music_output=music_name(output) if save_music else None, converts=bool(format))


def output_suffix(source: Path, format: str | None) -> str:
    """The format asked for; else the source's own extension, if that can be written."""
    if format:
        return "." + format.lower().lstrip(".")
    try:
        Target.named(source)
    except MediaError:
        return ".mkv" if _has_video(source) else ".wav"
    return source.suffix


def _has_video(source: Path) -> bool:
    try:
        return AudioStream.open(source).has_video
    except MediaError:
        return False  # reported when the file's turn comes


def music_name(output: Path) -> Path:
    suffix = ".wav" if Target.named(output).holds_video else output.suffix
    return output.with_name(f"{output.stem.removesuffix('.clean')}.music{suffix}")


def clean(
    job: Job, separator: Separator, *, overwrite: bool, progress: Progress | None = None, must_match: bool = False
) -> Cleaned:
    """With `must_match`, nothing is written unless a known track was heard."""
    cleaned, drafts = write_drafts(job, separator, progress)
    with writing(job.output, *drafts.values()):
        if must_match and not cleaned.findings.tracks:
            raise InputError(
                f"no reference was heard in {job.source}, so nothing was written; "
                "give the very recording that plays, or pass --all-music to remove any music"
            )
        check_outputs(drafts, overwrite=overwrite)  # again, as a long file takes a while
        for output, draft in drafts.items():
            draft.replace(output)
    return cleaned


def write_drafts(job: Job, separator: Separator, progress: Progress | None = None) -> tuple[Cleaned, dict[Path, Path]]:
    """Do all the work under hidden names. Gives each output's draft, for the caller to rename."""
    Target.named(job.output)
    snapshot = Snapshot.of(job.source)
    sound = AudioStream.open(job.source, track=job.track, salvage=True)
    target = target_for(sound, job.output, converts=job.converts)
    choose_encoding(sound, target, job.output)  # so that a format that cannot hold it is refused before the work
    sounds = [sound]
    if job.track is None and keeps_every_stream(sound, target):
        # A track that cannot be decoded would keep its music, so the output leaves it out and says so.
        numbers = (track for track in range(1, sound.track_count + 1) if track != sound.track)
        sounds += filter(None, (sound.sibling(track, job.start_s) for track in numbers))
    duration_s = max(track.duration_s for track in sounds)
    with writing(job.output):
        drafts = {output: draft_beside(output, like=job.source) for output in job.outputs}
    with writing(job.output, *drafts.values()), ExitStack() as stack:
        stack.callback(snapshot.check)  # last, and also after an error, which a changed file explains
        background = stack.enter_context(ThreadPoolExecutor(1))  # joined after the spools close, which stops it

        def spool_for(track: AudioStream) -> Spool:
            return stack.enter_context(closing(Spool(track.channels, track.dtype, drafts[job.output].parent)))

        tracks, music = [(track, spool_for(track)) for track in sounds], [spool_for(sound) for _ in job.outputs[1:]]
        separating = [
            background.submit(
                _separate, job, track, duration_s, separator, [spool, *music * (track is sound)], progress
            )
            for track, spool in tracks
        ]
        if job.is_part or not tracks[0][1].is_changed():
            separating[0].result()  # otherwise encoding starts while the rest is still being separated
        part = (job.start_s, job.start_s + separating[0].result()[1]) if job.is_part else None
        notes = write_like(tracks, drafts[job.output], target, name=job.output, part=part, others=bool(job.track))
        results = [future.result() for future in separating]
        if name := job.music_output:
            kind = target if name.suffix == job.output.suffix else Target.named(name)
            said = write_like([(sound, music[0])], drafts[name], kind, name=name, part=part, shared=True, alone=True)
            notes += [f"{name.name}: {note}" for note in said if not note.startswith("left out")]
    if target.demuxer != Target.named(job.output).demuxer:
        notes.append(f"it is really {target.muxer}, whatever its extension says, and so is the output")
    findings = _over_tracks(sounds, [found for found, _ in results])
    findings = replace(findings, notes=tuple(dict.fromkeys((*findings.notes, *notes))))
    return Cleaned(job.output, job.music_output, results[0][1], findings), drafts


def _over_tracks(sounds: list[AudioStream], found: list[Findings]) -> Findings:
    if len(sounds) == 1:
        return replace(found[0], notes=(*found[0].notes, *sounds[0].notes.values()))
    merged = Findings.merge(found)
    notes = [f"audio track {sound.track}: {note}" for sound in sounds for note in sound.notes.values()]
    notes = [f"cleaned {len(sounds)} audio tracks", *merged.notes, *notes]
    return replace(merged, music_share=max(part.music_share for part in found), notes=tuple(notes))


def _separate(
    job: Job,
    sound: AudioStream,
    duration_s: float,
    separator: Separator,
    spools: list[Spool],
    progress: Progress | None,
) -> tuple[Findings, float]:
    """Fill the spools with the foreground and, if wanted, the music. Also gives the seconds that they hold."""
    samples, total_s, bypass = 0, min(job.end_s or np.inf, sound.duration_s) - job.start_s, job.has_music is False
    try:
        recording = Recording(sound.sample_rate, job.events, job.label, job.start_s)
        recording.check_events(duration_s)
        blocks = sound.blocks(job.start_s, job.end_s)
        for foreground, music in separator.stream(blocks, recording, bypass=bypass):
            spools[0].append(foreground, changed=bool(music.any()))
            for spool in spools[1:]:
                spool.append(music, changed=True)
            samples += music.shape[1]
            if progress:
                progress(samples / sound.sample_rate, total_s)
    except InputError as error:
        raise InputError(f"{job.source}: {error}") from error
    finally:
        for spool in spools:
            spool.complete()
    findings = Findings(notes=("marked as having no music",)) if bypass else separator.findings(recording)
    return findings, samples / sound.sample_rate
