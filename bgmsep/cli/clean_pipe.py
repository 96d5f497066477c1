"""`bgmsep clean` with a pipe at either end, or with `--latency`. Every message goes to standard error."""

import os
import re
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Literal, cast

import click
import numpy as np

from bgmsep.cli.clean_one import check_heard, run_job
from bgmsep.cli.common import is_pipe, is_standard, printable
from bgmsep.errors import BgmsepError, MediaError
from bgmsep.media import AudioStream
from bgmsep.media.containers import Target, suffix_for
from bgmsep.media.demux import check_single, head_of, open_input
from bgmsep.media.live import LiveAudio, Relay, can_rewind, open_pipe
from bgmsep.pipeline.job import Job, output_suffix
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.ranges import check_within
from bgmsep.pipeline.separator import Separator
from bgmsep.pipeline.stream import Stream, checked_latency
from bgmsep.support.files import atomic, check_outputs, draft_beside

_CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE ends
_STANDARD_INPUT, _STANDARD_OUTPUT = Path("standard input"), Path("standard output")
_TERMINAL_INPUT = "the input is a terminal; pipe audio or video in, or name a file"
_TERMINAL_OUTPUT = "the output is a terminal, which cannot show audio; pipe or redirect it, or give -o FILE"


def clean_pipe(source: Path, output: Path | None, options: Options, latency_s: float | None, cores: int) -> int:
    if output is None:
        output = Path("-") if is_pipe(source) else Job.named(source, None, options).output
    _check_output(source, output, options)
    try:
        with _opened(source, "rb") as incoming, _opened(output, "wb") as outgoing:
            source = _STANDARD_INPUT if is_standard(source) else source
            output = _STANDARD_OUTPUT if is_standard(output) else output
            if latency_s is None:
                _clean_whole(source, incoming, output, outgoing, options, cores)
            else:
                _clean_live(source, incoming, output, outgoing, options, checked_latency(latency_s))
    except BrokenPipeError:
        return _CLOSED_PIPE
    return 0


def _check_output(source: Path, output: Path, options: Options) -> None:
    """Before any of a pipe is read, since that cannot be done again."""
    if not is_pipe(output):
        inputs = [Path("/dev/stdin") if is_standard(source) else source, *options.files]
        check_outputs(Job(source, output, options).outputs, inputs, overwrite=options.overwrite)
        Target.named(Job.named(source, output, options).output)  # which must agree with a format
    elif options.format:
        Target.named(Path("output" + output_suffix(source, options.format)))


@contextmanager
def _opened(path: Path, mode: Literal["rb", "wb"]) -> Iterator[BufferedIOBase | None]:
    """None unless it is a pipe."""
    if not is_pipe(path):
        yield None
        return
    standard, at_terminal = (sys.stdin, _TERMINAL_INPUT) if mode == "rb" else (sys.stdout, _TERMINAL_OUTPUT)
    with open(standard.fileno() if is_standard(path) else path, mode, closefd=not is_standard(path)) as file:
        if file.isatty():
            raise click.UsageError(at_terminal)
        yield cast(BufferedIOBase, file)


def _clean_whole(
    source: Path,
    incoming: BufferedIOBase | None,
    output: Path,
    outgoing: BufferedIOBase | None,
    options: Options,
    cores: int,
) -> None:
    """Clean a file into a file, with private scratch files standing in for the pipes."""
    with tempfile.TemporaryDirectory(prefix="bgmsep-") as scratch, _naming(Path(scratch), source, output):
        read = _saved(incoming, Path(scratch, "input"), options.track) if incoming else source
        written = Path(scratch, "output" + output_suffix(read, options.format)) if outgoing else output
        cleaned = run_job(job := Job(read, written, options), cores)
        if outgoing:
            with written.open("rb") as file:
                shutil.copyfileobj(file, outgoing)
    _say(f"{source}: {cleaned.findings}")
    if not outgoing:
        _say(f"wrote {', '.join(map(str, job.outputs))}")


@contextmanager
def as_file(pipe: Path, track: int | None) -> Iterator[Path]:
    """A private scratch file that holds all that comes through the pipe."""
    name = _STANDARD_INPUT if is_standard(pipe) else pipe
    with tempfile.TemporaryDirectory(prefix="bgmsep-") as scratch:
        with _opened(pipe, "rb") as incoming, _naming(Path(scratch), name, Path(f"a copy of {name}")):
            assert incoming
            saved = _saved(incoming, Path(scratch, "input"), track)
        yield saved


def _saved(incoming: BufferedIOBase, path: Path, track: int | None) -> Path:
    """All that comes, as `path` with the extension of its kind."""
    draft = draft_beside(path, like=_origins(incoming)).rename(path)
    with draft.open("wb") as file:
        shutil.copyfileobj(incoming, file)
    return draft.rename(path.with_suffix(suffix_for(AudioStream.open(path, track=track), head_of(path))))


def _origins(incoming: BufferedIOBase) -> list[os.stat_result]:
    """The file that is redirected in, if one is: outputs are as private as it."""
    status = os.fstat(incoming.fileno())
    return [status] if stat.S_ISREG(status.st_mode) else []


@contextmanager
def _naming(scratch: Path, source: Path, output: Path) -> Iterator[None]:
    """Errors name the pipes, not the files that stand in for them."""
    try:
        yield
    except BgmsepError as error:
        message = str(error)
        for stem, name in (("input", source), ("output", output)):
            message = str(name).join(re.split(re.escape(str(scratch / stem)) + r"(?:\.\w+)?", message))
        raise type(error)(message) from error
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MediaError(
            f"cannot write {output}: {error.strerror}; check its disk and that of {scratch.parent} (TMPDIR)"
        ) from error


def _clean_live(
    source: Path,
    incoming: BufferedIOBase | None,
    output: Path,
    outgoing: BufferedIOBase | None,
    options: Options,
    latency_s: float,
) -> None:
    separator, samples = Separator(options), 0
    with ExitStack() as stack:
        file = outgoing or stack.enter_context(atomic(output, _origins(incoming) if incoming else source))
        _exit_on_signals(file if isinstance(file, Path) else None)
        if incoming:
            container, head, unread = stack.enter_context(open_pipe(incoming, source))
        else:
            container, head, unread = stack.enter_context(open_input(source)), head_of(source), []
            check_single(source, container)
        audio = LiveAudio.describe(container, source, track=options.track, salvage=True)
        suffix = output_suffix(source, options.format) if options.format else suffix_for(audio, head)
        target = Target.named(Path("output" + suffix) if outgoing else output)
        relay = Relay(container, audio, target, output, rewinds=can_rewind(file))
        stream = Stream(audio.sample_rate, audio.channels, latency_s, separator)

        def foreground(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            nonlocal samples
            for block in blocks:
                samples += block.shape[1]
                yield stream.process(block)
            yield stream.flush()

        for note in relay.notes:
            _say(f"{source}: {note}")
        notes = relay.write(file, foreground) + unread
        if not outgoing:
            check_outputs([output], overwrite=options.overwrite)  # again, as it took a while
        notes += check_within(options.ranges, samples / audio.sample_rate)
        check_heard(separator, source, "removed" if outgoing else "written", stream.findings)
    _say("; ".join([f"{source}: {stream.findings}", *notes]))
    if not outgoing:
        _say(f"wrote {output}")


def _exit_on_signals(draft: Path | None) -> None:
    """At once: an exception would be lost in the functions through which FFmpeg reads and writes the pipes."""

    def stop(number: int, frame: object) -> None:
        if draft:
            draft.unlink(missing_ok=True)
        os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


def _say(line: str) -> None:
    click.echo(printable(line), err=True)
