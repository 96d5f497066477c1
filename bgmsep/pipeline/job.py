"""One file to clean, and the names of its outputs."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from bgmsep.errors import InputError, MediaError
from bgmsep.media import AudioStream
from bgmsep.media.containers import Target
from bgmsep.pipeline.options import Options
from bgmsep.support import Annotations


@dataclass(frozen=True)
class Job:
    """One file to clean.

    Args:
        source: An audio or video file.
        output: Its extension chooses the format.
        options: How to clean it.

    Example:
        >>> bgmsep.Job.named("talk.mp4", None, bgmsep.Options(end_s=5)).output.name
        'talk.preview.mp4'
    """

    source: Path
    output: Path
    options: Options = field(default_factory=Options)

    @classmethod
    def named(cls, source: Path | str, output: Path | None, options: Options) -> "Job":
        """With no `output`, it goes beside the source; one that is a folder gets the source's name."""
        source = Path(source)
        suffix = output_suffix(source, options.format)
        if output is None:
            output = source.with_name(f"{source.stem}.{'preview' if options.is_part else 'clean'}{suffix}")
        elif output.is_dir():
            output /= source.stem + suffix
        elif options.format and output.suffix.lower() != suffix:
            raise InputError(f"the output {output} does not end in {suffix}; give just one of the name and the format")
        return cls(source, output, options)

    @property
    def music_output(self) -> Path | None:
        if not self.options.save_music:
            return None
        suffix = ".wav" if Target.named(self.output).holds_video else self.output.suffix
        return self.output.with_name(f"{self.output.stem.removesuffix('.clean')}.music{suffix}")

    @property
    def outputs(self) -> list[Path]:
        return [self.output, *filter(None, [self.music_output])]

    @property
    def plot_output(self) -> Path:
        return self.output.with_suffix(".png")


def annotate(jobs: list[Job], annotations: Annotations | None) -> list[Job]:
    """The jobs with what their rows say; given options win. Rows must name an input, and leave no doubt which."""
    if annotations is None:
        return jobs
    annotations.check_unambiguous(job.source for job in jobs)
    if not any(annotations.rows_for(job.source) for job in jobs):
        raise InputError(
            f"no row of {annotations.path} names an input: it has {annotations.rows[0].clip!r}, "
            f"and the inputs have {jobs[0].source.name!r}; make sample_id the file's name"
        )

    def annotated(job: Job) -> Job:
        known, given = annotations.about(job.source), job.options
        events, label = given.events or known.events, given.label or known.label
        return replace(job, options=replace(given, events=events, label=label, has_music=known.has_music))

    return list(map(annotated, jobs))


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
