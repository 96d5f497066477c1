"""Whole commands on folders, on every core."""

from bench.speed.inputs import blocks, fill, named, write_video, write_wav
from bench.speed.timing import BGMSEP, PEER, SMALL_ON_CPU, command, row


def rows(folder):
    def video(path, number):
        write_video(path, blocks(10, channels=2, first=number))

    def wav(path, number):
        write_wav(path, 2, 16_000, first=number)

    for count, suffix, write, size in (
        (1, ".mp4", video, (10, 44_100, 2)),
        (500, ".mp4", video, (10, 44_100, 2)),
        (5000, ".wav", wav, (2, 16_000)),
    ):
        files, given = (
            fill(folder / f"in{count}", count, suffix, write),
            f"{count:,} × {suffix[1:].upper()}, {named(*size)}",
        )
        clean = BGMSEP, "clean", files, "--format", "wav", *SMALL_ON_CPU, "-o", folder / f"out{count}"
        ours, theirs = command(*clean), command(*PEER, "to_wav", files, folder / "peer", OMP_NUM_THREADS="1")
        yield row("`clean` a folder, to WAV", given, ours, {"noisereduce, on a pool": theirs})
        if count > 1:
            theirs = {
                "librosa's HPSS, on a pool": command(
                    *PEER, "harmonic_share", files, folder / "peer", OMP_NUM_THREADS="1"
                )
            }
            yield row("The same again, with nothing to do", given, command(*clean), {"*The first run*": ours})
            yield row("The same again, with `--report`", given, command(*clean, "--report"), {"*The first run*": ours})
            yield row("`detect` in a folder", given, command(BGMSEP, "detect", files, *SMALL_ON_CPU), theirs)
