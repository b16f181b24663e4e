"""Timing calls and whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from absl import flags

REPEATS = flags.DEFINE_integer("repeats", 3, "Runs to take the median of.")

# A child's peak memory starts at its parent's, so a small process starts the one measured.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float = float("nan")


def time_call(call: Callable[[], object], repeats: int | None = None) -> Cost:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return Cost(statistics.median(once() for _ in range(repeats or REPEATS.value)))


def time_module(*arguments: object, repeats: int | None = None, **environment: str) -> Cost:
    """Time `python -m ...`, with its peak memory as Linux reports it."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    runs = []
    for _ in range(repeats or REPEATS.value):
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, kilobytes = map(float, done.stdout.split())
        runs.append(Cost(seconds, kilobytes / 1024))
    return statistics.median_low(runs)


def compared(work: str, ours: Cost, peer: Cost) -> dict[str, object]:
    return {
        "work": work,
        "seconds": ours.seconds,
        "peer_seconds": peer.seconds,
        "speed_up": peer.seconds / ours.seconds,
        "megabytes": ours.megabytes,
    }
