"""Timing and printing, for all the benchmarks."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

__all__ = ["BNKIT", "best_time", "duration", "geometric_mean", "print_table", "process"]

BNKIT = str(Path(sys.executable).with_name("bnkit"))
# A small parent of its own, since a child's peak memory starts from that of the process that it forks from.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of several timings, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Process(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def process(*command: object, repeats: int = 3) -> Process:
    """The quickest of several runs of a whole command, with its peak memory."""
    runs = []
    for _ in range(repeats):
        arguments = [sys.executable, "-c", _MEASURE, *map(str, command)]
        printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout
        output, _, figures = printed.rstrip().rpartition("\n")
        seconds, peak = map(float, figures.split())
        runs.append(Process(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), output))
    return min(runs)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is known."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
