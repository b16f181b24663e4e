"""Kill each writing command at random moments, fill its disk, and see what it leaves.

    python -m experiments.faults --kills=20 --fills=5

Each trial starts from an earlier output or, one time in four, from none. A trial fails if it
leaves files of two runs, a marker without its output, a traceback, or a changed file of the
user's, or if a rerun does not leave exactly the new output. `set aside` counts kills in the
instant of the swap, after which the earlier output waits in a hidden folder for the rerun.
The disk is a tmpfs where one can be mounted, and otherwise a limit on the size of files. It holds
the store of features too. A trial of `label` fails if it loses a label that the page had confirmed.
"""

import hashlib
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from absl import app, flags, logging

import moda_jax
from experiments.page_faults import page_trials
from moda_jax.cli import main as cli
from moda_jax.cli.demo import _FILES as DEMO_FILES
from moda_jax.io.bundle_folder import BUNDLE_FILES
from moda_jax.io.tables.reading import read_table
from moda_jax.workflows.export import TRANSFORMERS_FILES
from moda_jax.workflows.save import ADAPTATION_FILES, ESTIMATION_FILES, SHIFT_FILES, save

Files = dict[str, str]


class Case(NamedTuple):
    """`{}` in the command is `a` for the earlier run and `b` for the new one.

    Each output lists its files below `out`, with the one that marks it as finished last. An
    output that may hold labels is not `replaced`, so each of its trials starts from none.
    """

    command: str
    outputs: tuple[tuple[str, ...], ...]
    replaced: bool = True


def to_file(command: str, name: str) -> Case:
    return Case(f"{command} --out=out/{name}", ((name,),))


def below(folder: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names)


_BASE = Path(__file__).parents[1] / "tests" / "fixtures" / "base"
_ON_ENCODER = f"--data={{}}.csv --base={_BASE}"
_ROUND = f"sample {_ON_ENCODER} --extend={{}}-labels.csv --targeted --n=90"

CASES = {
    "train": Case("train --data={}.csv --recipe=paper --out=out", (BUNDLE_FILES,)),
    "adapt": Case("adapt --bundle=b --data={}.csv --method=bias --out=out", (ADAPTATION_FILES,)),
    "sample": to_file("sample --data={}.csv", "sample.xlsx"),
    "adapt.encoder": Case(
        f"adapt {_ON_ENCODER} --labels={{}}-labels.csv --encoder_rows=300 --out=out",
        (ADAPTATION_FILES,),
    ),
    "estimate": Case("estimate --result={}-result --by=domain --out=out", (ESTIMATION_FILES,)),
    "sample.targeted": to_file(_ROUND, "round.csv")._replace(replaced=False),
    "export": to_file("export --bundle={}", "lexicon.csv"),
    **{
        f"predict.{kind}": to_file("predict --bundle=b --data={}.csv", f"scores.{kind}")
        for kind in ("csv", "jsonl.gz", "parquet", "dta", "sav")
    },
    "export.transformers": Case(
        "export --bundle={}-frozen --format=transformers --out=out", (TRANSFORMERS_FILES,)
    ),
    "embed": to_file("embed --data={}.csv --vectors=generic.vec", "adapted.bin"),
    "shift": Case(
        "shift --data={}.csv --vectors=generic.vec --by=label --shuffles=20 --out=out",
        (SHIFT_FILES,),
    ),
    "demo": Case(
        "demo --out=out",
        (
            *(DEMO_FILES, ("sample.csv",)),
            *(below("bundle", BUNDLE_FILES), below("adapted", ADAPTATION_FILES)),
        ),
    ),
}

COMMANDS = flags.DEFINE_list("commands", [*CASES, "label"], "The cases to try.")
KILLS = flags.DEFINE_integer("kills", 20, "Kills for each command.")
FILLS = flags.DEFINE_integer("fills", 5, "Full disks for each command.")
TMPFS = flags.DEFINE_boolean("tmpfs", True, "Try to mount a tmpfs as the disk.")
OUT = flags.DEFINE_string("out", None, "File for one row per trial, such as rows.csv.")
SEED = flags.DEFINE_integer("seed", 0, "Seed of the inputs and the moments.")

# Commands run in forks of one process that has done the imports.
_PRELOADED = [
    "pandas",
    "transformers.models.auto.tokenization_auto",
    "moda_jax.cli.demo",
    "moda_jax.training.heads.tuning",
    "moda_jax.instruments.encoder.instrument",
    "moda_jax.workflows.adapt",
    "moda_jax.workflows.save",
]
_PROCESSES = multiprocessing.get_context("forkserver")
_OUT, _NOTES, _LOG = Path("out"), Path("out/notes.txt"), Path("log.txt")
_CACHE = _OUT / "cache"
_DISK_BYTES, _POLL_SECONDS = 16 << 20, 1e-4
_SHARE_AIMED_AT_WRITING = 0.8


def write_inputs(rng: np.random.Generator) -> None:
    words = np.array(["".join(each) for each in rng.choice([*"abcdefghijklmnop"], (400, 6))])
    lines = (" ".join([word, *map(str, rng.normal(size=8))]) for word in words)
    Path("generic.vec").write_text("\n".join(lines))
    for name in "ab":
        labels = rng.integers(0, 2, 600)
        texts = [" ".join(words[rng.integers(0, 300, 15) + 100 * label]) for label in labels]
        rows = pd.DataFrame({"text": texts, "label": labels, "domain": np.arange(600) % 2})
        rows.to_csv(f"{name}.csv", index=False)
        sheet = moda_jax.sample(rows, 60).rows
        sheet.assign(label=labels[sheet["row_id"] - 1]).to_csv(f"{name}-labels.csv", index=False)
        if "estimate" in COMMANDS.value:
            given = f"--data={name}.csv --labels={name}-labels.csv --base=none"
            run_whole(f"adapt {given} --out={name}-result")
        run_whole(f"train --data={name}.csv --recipe=paper --out={name}")
        if "export.transformers" in COMMANDS.value:
            run_whole(f"train --data={name}.csv --model=frozen --base={_BASE} --out={name}-frozen")


def _run(command: str, largest_file: int | None) -> None:
    if not command.startswith("demo"):  # That one would download its data for every trial.
        os.environ["MODA_CACHE"] = str(_CACHE)
    log = os.open(_LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, sys.stderr.fileno())
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.exit(cli.main(command.split()))


def start(command: str, largest_file: int | None = None) -> BaseProcess:
    process = _PROCESSES.Process(target=_run, args=(command, largest_file))
    process.start()
    return process


def is_writing() -> bool:
    return any(name.startswith(".moda-partial-") for name in os.listdir(_OUT))  # noqa: PTH208


def run_whole(command: str) -> tuple[float, list[float]]:
    """How long the command runs, and how long each of its spells of writing lasts."""
    began, process, spells, since = time.monotonic(), start(command), [], None
    while process.is_alive() or since:
        if process.is_alive() and is_writing():
            since = since or time.monotonic()
        elif since:
            spells, since = [*spells, time.monotonic() - since], None
        time.sleep(_POLL_SECONDS)
    if process.exitcode:
        raise RuntimeError(f"`moda {command}` failed: {_LOG.read_text()}")
    return time.monotonic() - began, spells


def kill(command: str, seconds: float, spells: list[float], rng: np.random.Generator) -> bool:
    """Mostly aim at a spell of writing. Say whether the command was still running."""
    process = start(command)
    if spells and rng.random() < _SHARE_AIMED_AT_WRITING:
        spell = rng.integers(len(spells))
        for awaited in [True, *[False, True] * spell]:
            while process.is_alive() and is_writing() != awaited:
                time.sleep(_POLL_SECONDS)
        seconds = spells[spell]
    time.sleep(rng.uniform(0, seconds))
    process.kill()
    process.join()
    return process.exitcode != 0


def fill(command: str, room: int) -> bool:
    """Run with little room. Say whether that stopped the command."""
    filler, is_tmpfs = _OUT / "filler", os.path.ismount(_OUT)
    filler.write_bytes(bytes(shutil.disk_usage(_OUT).free - room if is_tmpfs else 0))
    process = start(command, None if is_tmpfs else room)
    process.join()
    filler.unlink()
    if process.exitcode not in (0, 2) or "Traceback" in _LOG.read_text():
        raise RuntimeError(f"`moda {command}` crashed on a full disk: {_LOG.read_text()}")
    return process.exitcode == 2


def files_in(folder: Path) -> Files:
    def digest(path: Path) -> str:
        has_a_date = path.suffix in (".dta", ".sav") and path.parent == folder
        content = (
            read_table(path).to_pandas().to_csv().encode() if has_a_date else path.read_bytes()
        )
        return hashlib.sha256(content).hexdigest()

    paths = (path for path in folder.rglob("*") if path.is_file() and _CACHE not in path.parents)
    return {path.relative_to(folder).as_posix(): digest(path) for path in paths}


def verdict(case: Case, found: Files, earlier: Files, new: Files) -> str:
    if found.get(_NOTES.name) != new[_NOTES.name]:
        return "FAILED"
    states = set()
    for names in case.outputs:
        left, *runs = ({(n, each[n]) for n in names if n in each} for each in (found, earlier, new))
        waiting = {digest for name, digest in found.items() if ".moda-earlier-" in name}
        is_kept = {digest for _, digest in runs[0] - left} <= waiting
        if left in runs:
            states.add("whole")
        elif names[-1] not in found and is_kept and any(left <= run for run in runs):
            states.add("set aside")
        else:
            states.add("FAILED")
    return min(states, key=["FAILED", "set aside", "whole"].index)


def reset(earlier: Path | None) -> None:
    for path in _OUT.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    _NOTES.write_text("The user's own file.")
    if earlier:
        shutil.copytree(earlier, _OUT, dirs_exist_ok=True, ignore=lambda *_: [_CACHE.name])


def trials(name: str, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    if name == "label":
        reset(None)
        yield from page_trials(Path("b.csv"), _OUT, KILLS.value, FILLS.value, rng)
        return
    case, earlier = CASES[name], Path(f"earlier-{name}")
    command = case.command.replace("{}", "b")
    reset(None)
    run_whole(case.command.replace("{}", "a"))
    shutil.copytree(_OUT, earlier)
    reset(earlier if case.replaced else None)
    seconds, spells = run_whole(command)
    new = files_in(_OUT)
    sizes = [(_OUT / each).stat().st_size for each in new]
    needed = sum(sizes) if os.path.ismount(_OUT) else max(sizes)

    for trial, fault in enumerate(["kill"] * KILLS.value + ["full disk"] * FILLS.value):
        reset(earlier if case.replaced and trial % 4 != 3 else None)
        before = files_in(_OUT)
        if fault == "kill":
            stopped = kill(command, seconds, spells, rng)
        else:
            stopped = fill(command, int(rng.uniform(0, needed)))
        found = files_in(_OUT)
        if not case.replaced:
            (_OUT / case.outputs[0][0]).unlink(missing_ok=True)
        run_whole(command)
        yield {
            "command": name,
            "fault": fault,
            "stopped": stopped,
            "while writing": any(".moda-" in each for each in found),
            "outcome": verdict(case, found, before, new) if files_in(_OUT) == new else "FAILED",
        }


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_BYTES}", "tmpfs", str(folder)]
    is_mounted = TMPFS.value and subprocess.run(mount, capture_output=True).returncode == 0
    logging.info("The disk is %s", "a tmpfs" if is_mounted else "a limit on the size of files")
    try:
        yield
    finally:
        if is_mounted:
            subprocess.run(["umount", str(folder)], check=True)


def main(_: list[str]) -> int:
    rng = np.random.default_rng(SEED.value)
    with tempfile.TemporaryDirectory() as scratch:
        # Faults must not reach the user's own compiled programs.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{scratch}/compiled"
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        _PROCESSES.set_forkserver_preload(_PRELOADED)
        with chdir(scratch), small_disk(Path(scratch, _OUT)):
            write_inputs(rng)
            rows = pd.DataFrame(row for name in COMMANDS.value for row in trials(name, rng))
    if OUT.value:
        save(rows, OUT.value)
    counts = rows.join(pd.get_dummies(rows["outcome"])).drop(columns="outcome")
    print(counts.groupby(["command", "fault"], sort=False).sum().to_string())
    return int((rows["outcome"] == "FAILED").any())


if __name__ == "__main__":
    app.run(main)
