"""Whole commands on one file, from start to exit."""

from bench.speed.inputs import blocks, named, write_video, write_wav
from bench.speed.timing import BGMSEP, PEER, SMALL_ON_CPU, command, row

SIZES = ((1, 16_000, 1), (10, 44_100, 2), (60, 96_000, 6), (3600, 48_000, 2))


def rows(folder):
    for size in SIZES:
        source, given, runs = write_wav(folder / "in.wav", *size), f"WAV, {named(*size)}", 5 if size[0] < 60 else 1
        clean = BGMSEP, "clean", source, "--overwrite", *SMALL_ON_CPU
        ours = command(*clean, runs=runs)
        yield row("`clean`", given, ours, {"noisereduce": command(*PEER, "to_wav", source, folder / "out", runs=runs)})
        if size[2] == 2:
            yield row("`clean --report`", given, command(*clean, "--report", runs=runs), {"*No report*": ours})
            theirs = {"librosa's HPSS": command(*PEER, "harmonic_share", source, runs=runs)}
            yield row("`detect`", given, command(BGMSEP, "detect", source, *SMALL_ON_CPU, runs=runs), theirs)
    for seconds, runs in ((10, 5), (3600, 1)):
        source = write_video(folder / "in.mp4", blocks(seconds, 48_000, 2), 48_000)
        clean, given = (BGMSEP, "clean", source, "--overwrite", *SMALL_ON_CPU), f"MP4, {named(seconds, 48_000, 2)}"
        theirs = {"PyAV and noisereduce": command(*PEER, "to_video", source, folder / "out.mp4", runs=runs)}
        yield row("`clean`", given, ours := command(*clean, runs=runs), theirs)
        preview = command(*clean, "--from", seconds - 6, "--to", seconds - 1, runs=3)
        yield row("`clean --from --to`, 5 s near the end", given, preview, {"*The whole file*": ours})
