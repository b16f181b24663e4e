"""Timing calls and whole processes. Each run starts with no features in the store."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from absl import flags

from moda_jax.runtime.cache import cache_folder, keep_compiled_programs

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


@contextmanager
def empty_store() -> Iterator[str]:
    """A cache folder with the user's compiled programs, and none of their features."""
    keep_compiled_programs()
    with tempfile.TemporaryDirectory() as folder:
        (settings := cache_folder() / "pretrained").mkdir(parents=True, exist_ok=True)
        Path(folder, settings.name).symlink_to(settings)
        with mock.patch.dict(os.environ, MODA_CACHE=folder):
            yield folder


def remember_no_texts() -> None:
    """Encoders that are loaded from now on keep features only in the store, which runs empty."""
    mock.patch("moda_jax.instruments.encoder.model.REMEMBERED_BYTES", 0).start()


def time_call(call: Callable[[], object], repeats: int | None = None) -> Cost:
    def once() -> float:
        with empty_store():
            start = time.perf_counter()
            call()
            return time.perf_counter() - start

    return Cost(statistics.median(once() for _ in range(repeats or REPEATS.value)))


def time_module(*arguments: object, repeats: int | None = None, **environment: str) -> Cost:
    """Time `python -m ...`, with its peak memory as Linux reports it."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    runs = []
    for _ in range(repeats or REPEATS.value):
        with empty_store():
            env = os.environ | environment
            done = subprocess.run(command, capture_output=True, text=True, env=env)
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, kilobytes = map(float, done.stdout.split())
        runs.append(Cost(seconds, kilobytes / 1024))
    return statistics.median_low(runs)


def as_flags(keywords: dict[str, object]) -> list[str]:
    """A function's keywords as its command's flags."""
    return [f"--{name}" + f"={value}" * (value is not True) for name, value in keywords.items()]


def compared(work: str, ours: Cost, peer: Cost) -> dict[str, object]:
    return {
        "work": work,
        "seconds": ours.seconds,
        "peer_seconds": peer.seconds,
        "speed_up": peer.seconds / ours.seconds,
        "megabytes": ours.megabytes,
    }
