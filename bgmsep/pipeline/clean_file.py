"""Clean a file of any length: audio in, audio out, or video in, video out."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bgmsep.errors import InputError
from bgmsep.media import AudioStream, read
from bgmsep.media.codecs import choose_encoding
from bgmsep.media.containers import Target, target_for
from bgmsep.media.mux import keeps_every_stream, write_like
from bgmsep.media.spool import Spool
from bgmsep.methods import Method
from bgmsep.pipeline.chunks import CHUNK_S
from bgmsep.pipeline.job import Job
from bgmsep.pipeline.meter import Meter, Progress
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.own_track import check_not_own_track
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator, separator_for
from bgmsep.support.files import PathLike, Snapshot, check_outputs, draft_beside, publishing, writing
from bgmsep.support.findings import Findings

_LOSSLESS_SHARE, _LOSSY_SHARE = 0.1, 0.5  # of the work, that writing is taken to be


@dataclass(frozen=True)
class Cleaned:
    """What was written, how long it lasts, and what was found."""

    output: Path
    music_output: Path | None
    duration_s: float
    findings: Findings


def clean_file(
    source: PathLike,
    output: PathLike | None = None,
    method: Separator | str | Method = "auto",
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Cleaned:
    """Remove the music from an audio or video file.

    Args:
        source: Any file that FFmpeg decodes.
        output: Its extension chooses the format. The default is `name.clean.ext` beside the source, or
            `name.preview.ext` for a part.
        method: A method's name, or a `Separator`.
        progress: Called now and then, from any thread, with the seconds done and the seconds in all. An exception
            that it raises stops the work, and nothing is written.
        **options: As in `Options`.

    Example:
        >>> bgmsep.clean_file("talk.mp4", format="wav", save_music=True).music_output.name
        'talk.music.wav'
    """
    separator, given = separator_for(method, options)
    job = Job.named(Path(source), None if output is None else Path(output), given)
    check_outputs(job.outputs, [job.source, *given.files], overwrite=given.overwrite)
    return clean_job(job, separator, progress)


def clean_job(
    job: Job, separator: Separator, progress: Progress | None, check: Callable[[Findings], None] = lambda found: None
) -> Cleaned:
    """Write outputs that `check_outputs` has passed, unless `check` objects to what was found."""
    cleaned, drafts = write_drafts(job, separator, progress)
    with publishing(drafts):
        check(cleaned.findings)
        check_outputs(drafts, overwrite=job.options.overwrite)  # again, as a long file takes a while
    return cleaned


def write_drafts(
    job: Job, separator: Separator, progress: Progress | None = None, *, partners: Sequence[Path] = ()
) -> tuple[Cleaned, dict[Path, Path]]:
    """Decode, separate and encode, under hidden names. Gives each output's draft, for the caller to publish.

    The drafts are as private as the source, and as the `partners` that help to clean it.
    """
    Target.named(job.output)
    snapshot, options = Snapshot.of(job.source), job.options
    sound = AudioStream.open(job.source, track=options.track, salvage=True)
    target = target_for(sound, job.output, converts=bool(options.format))
    encoding = choose_encoding(sound, target, job.output)  # a format that cannot hold it is refused before the work
    sounds = [sound]
    if options.track is None and keeps_every_stream(sound, target):
        # A track that cannot be decoded would keep its music, so the output leaves it out and says so.
        numbers = (track for track in range(1, sound.track_count + 1) if track != sound.track)
        sounds += filter(None, (sound.sibling(track, options.start_s) for track in numbers))
    duration_s = max(_duration_s(track, options) for track in sounds)
    total_s = max(min(options.end_s or np.inf, duration_s) - options.start_s, 0)
    separator = separator.sized_for(total_s * len(sounds))
    meter = Meter(progress, total_s, len(sounds), _LOSSLESS_SHARE if encoding.bits else _LOSSY_SHARE)
    with writing(job.output):
        drafts = {output: draft_beside(output, like=[job.source, *partners]) for output in job.outputs}
    with meter, writing(job.output, *drafts.values()), ExitStack() as stack:
        stack.callback(snapshot.check)  # last, and also after an error, which a changed file explains
        background = stack.enter_context(ThreadPoolExecutor(1))  # joined after the spools close, which stops it

        def spool_for(track: AudioStream) -> Spool:
            spool = Spool(track.channels, track.dtype, drafts[job.output].parent, _lowerable(track, options, separator))
            return stack.enter_context(closing(spool))

        tracks, music = [(track, spool_for(track)) for track in sounds], [spool_for(sound) for _ in job.outputs[1:]]
        separating = [
            background.submit(
                _separate, job, track, duration_s, separator, [spool, *music] if track is sound else [spool], meter
            )
            for track, spool in tracks
        ]
        if options.is_part or not tracks[0][1].is_changed():
            separating[0].result()  # otherwise encoding starts while the rest is still being separated
        part = (options.start_s, options.start_s + separating[0].result()[1]) if options.is_part else None
        notes = write_like(
            tracks,
            drafts[job.output],
            target,
            name=job.output,
            part=part,
            others=bool(options.track),
            progress=meter.written,
        )
        results = [future.result() for future in separating]
        notes += check_not_own_track(job.source, sound.duration_s, separator.guide, results[0][0])
        if name := job.music_output:
            kind = target if name.suffix == job.output.suffix else Target.named(name)
            said = write_like(
                [(sound, music[0])],
                drafts[name],
                kind,
                name=name,
                part=part,
                shared=True,
                alone=True,
                progress=meter.written,
            )
            notes += [f"{name.name}: {note}" for note in said if not note.startswith("left out")]
        meter.finish()
    if target.demuxer != Target.named(job.output).demuxer:
        notes.append(f"it is really {target.muxer}, whatever its extension says, and so is the output")
    findings = _over_tracks(sounds, [found for found, _ in results])
    findings = replace(findings, notes=tuple(dict.fromkeys((*findings.notes, *notes))))
    return Cleaned(job.output, job.music_output, results[0][1], findings), drafts


def _duration_s(sound: AudioStream, options: Options) -> float:
    """As the header says. Where that is an estimate, and a range reaches past it, the sound is measured."""
    reach_s = max((time for one in options.ranges for time in one[:2] if time < np.inf), default=-1)
    if sound.is_length_stated or reach_s < sound.duration_s:
        return sound.duration_s
    return sum(block.shape[1] for block in sound.blocks()) / sound.sample_rate


def _lowerable(sound: AudioStream, options: Options, separator: Separator) -> Callable[[int, int], np.ndarray] | None:
    """Integer samples outside the cleaned ranges stay as they are, even if the peaks inside must be lowered."""
    envelope = options.envelope(sound.sample_rate, separator.options.strength)
    if not envelope or sound.sample_format in ("flt", "dbl"):
        return None
    first = round(options.start_s * sound.sample_rate)
    return lambda start, samples: envelope.at_full_strength().gains(first + start, samples)


def _over_tracks(sounds: list[AudioStream], found: list[Findings]) -> Findings:
    if len(sounds) == 1:
        return replace(found[0], notes=(*found[0].notes, *sounds[0].notes.values()))
    notes = [f"cleaned {len(sounds)} audio tracks"]
    for sound, own in zip(sounds, found, strict=True):
        notes += [f"audio track {sound.track}: {note}" for note in (*own.notes, *sound.notes.values())]
    return replace(Findings.merge(found), music_share=max(part.music_share for part in found), notes=tuple(notes))


def _separate(
    job: Job,
    sound: AudioStream,
    duration_s: float,
    separator: Separator,
    spools: list[Spool],
    meter: Meter,
) -> tuple[Findings, float]:
    """Fill the spools with the foreground and, if wanted, the music. Also gives the seconds that they hold."""
    options, rate = job.options, sound.sample_rate
    # A part shorter than a chunk is separated with the sound around it, so that it sounds as in the whole file.
    asked_s = (options.end_s or sound.duration_s or np.inf) - options.start_s
    context_s = max(CHUNK_S - asked_s, 0) / 2 if options.is_part and options.start_s < sound.duration_s else 0
    start = round(options.start_s * rate)
    position, end = max(start - round(context_s * rate), 0), round(options.end_s * rate) if options.end_s else None
    samples, energies = 0, np.zeros(2)
    with _filling(spools, job.source):
        recording = Recording(rate, replace(options, start_s=position / rate))
        recording.check_times(duration_s)
        separator.read_examples(
            recording, lambda on, off: read(job.source, track=sound.track, start_s=on, end_s=off)[0]
        )
        blocks = sound.blocks(position / rate, options.end_s and options.end_s + context_s)
        for stems in separator.stream(blocks, recording):
            wanted = slice(max(start - position, 0), None if end is None else max(end - position, 0))
            position, (foreground, music) = position + stems[0].shape[1], (stem[:, wanted] for stem in stems)
            spools[0].append(foreground, changed=bool(music.any()))
            for spool in spools[1:]:
                spool.append(music, changed=True)
            samples += music.shape[1]
            if context_s:
                energies += [np.square(stem, dtype=float).sum() for stem in (music, foreground + music)]
            meter.separated(music.shape[1] / rate)
    found = separator.findings(recording)
    if context_s:
        share = round(min(float(energies[0] / (energies[1] or 1)), 1.0), 4)
        found = replace(found.within(options.start_s, options.start_s + samples / rate), music_share=share)
    return found, samples / rate


@contextmanager
def _filling(spools: list[Spool], source: Path) -> Iterator[None]:
    """Complete the spools afterwards, with the error if there is one."""
    failure: BaseException | None = None
    try:
        yield
    except InputError as error:
        failure = InputError(f"{source}: {error}")
        raise failure from error
    except BaseException as error:
        failure = error
        raise
    finally:
        for spool in spools:
            spool.complete(failure)
