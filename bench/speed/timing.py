"""Clocks, and the table's rows."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HEADER = "| Feature | Input | Ours | Peer or *baseline* | Its time | Ratio |\n|---|---|---|---|---|---|"
BGMSEP, AVEL = (str(Path(sys.executable).with_name(name)) for name in ("bgmsep", "avel"))
PEER = (sys.executable, Path(__file__).with_name("peer_scripts.py"))
SMALL_ON_CPU = "--prior", "small", "--device", "cpu"


class Timing(NamedTuple):
    seconds: float
    peak_mb: float = 0.0  # of the largest process

    def __str__(self):
        value, unit = (1000 * self.seconds, "ms") if self.seconds < 1 else (self.seconds, "s")
        return f"{value:.{1 if value < 100 else 0}f} {unit}" + (f", {self.peak_mb:.0f} MB" if self.peak_mb else "")


def row(feature, given, ours, peers=None):
    """Beside the fastest of `peers`, by name."""
    if not peers:
        return f"| {feature} | {given} | {ours} | | | |"
    name = min(peers, key=peers.get)
    ratio = peers[name].seconds / ours.seconds
    return f"| {feature} | {given} | {ours} | {name} | {peers[name]} | {ratio:.{2 if ratio < 1 else 1}f}× |"


def once(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return Timing(time.perf_counter() - began)


def median(function, items=((),), least_s=1.0):
    """Over the items, in as many rounds as fill `least_s`. Only a short first call is set aside as warming up."""
    first, times = once(function, *items[0]), []
    if first.seconds > 2 * least_s and len(items) == 1:
        return first
    while sum(times) < least_s:
        times += [once(function, *item).seconds for item in items]
    return Timing(statistics.median(times))


def command(*words, runs=1, **environment):
    """The median of whole runs."""

    def run():
        began, timed = time.perf_counter(), ["time", "-f", "%M", *map(str, words)]
        result = subprocess.run(timed, capture_output=True, text=True, env=os.environ | environment)
        assert result.returncode == 0, result.stderr
        return Timing(time.perf_counter() - began, int(result.stderr.split()[-1]) / 1000)

    return sorted(run() for _ in range(runs))[runs // 2]
