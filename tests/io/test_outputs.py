import errno
import gc
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.io.outputs import staged_file, staged_folder

NAMES = ["inner/data", "README.md", "marker"]
MINE = {"notes": "mine", "inner/notes": "mine"}


def write(folder, text, names=NAMES):
    with staged_folder(folder, NAMES) as staged:
        put(staged, dict.fromkeys(names, text))


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() or path.name.startswith(".")]
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_text("latin-1")
        for path in paths
    }


def whole(text):
    return MINE | dict.fromkeys(NAMES if text else [], text)


@contextmanager
def before_every_change(action):
    """Call `action` before each call that changes a folder's entries."""
    acting = []

    def hooked(function):
        def call(*arguments, **options):
            if not acting:
                acting.append(True)
                try:
                    action()
                finally:
                    acting.clear()
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "rmdir", "unlink"):
            patch.setattr(os, name, hooked(getattr(os, name)))
        yield


def states_after_kills(folder, work):
    """A copy of the folder before each change is what a kill there would have left."""
    copies = []

    def copy():
        copies.append(shutil.copytree(folder, f"{folder}-{len(copies)}"))

    with before_every_change(copy):
        work(folder)
    return list(map(Path, copies))


def give_up(folder):
    with pytest.raises(ZeroDivisionError), staged_folder(folder, NAMES):
        _ = 1 / 0


@pytest.mark.parametrize("earlier", ["old", None])
def test_a_kill_at_any_step_mixes_nothing_and_loses_nothing(tmp_path, earlier):
    put(tmp_path / "out", MINE)
    if earlier:
        write(tmp_path / "out", earlier)
    states = states_after_kills(tmp_path / "out", lambda folder: write(folder, "new"))
    halfway = [each for each in states if [*each.glob("README.md")] and not [*each.glob("marker")]]
    states += states_after_kills(halfway[-1], give_up)  # The recovery is killed too.
    for state in states:
        shown = {name: text for name, text in contents(state).items() if name in NAMES}
        assert len({*shown.values()}) <= 1
        assert "marker" not in shown or len(shown) == len(NAMES)
        give_up(state)
        assert contents(state) == whole(shown.get("marker", earlier))
        write(state, "again")
        assert contents(state) == whole("again")


def test_an_error_at_any_step_leaves_one_run_whole(tmp_path):
    for failing in count():
        steps, folder = count(), tmp_path / str(failing)
        put(folder, MINE)
        write(folder, "old")

        def fail(steps=steps, failing=failing):
            if next(steps) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        with suppress(OSError), before_every_change(fail):
            write(folder, "new")
        shown = {name: text for name, text in contents(folder).items() if name[0] != "."}
        assert shown in (whole("old"), whole("new"))
        if next(steps) <= failing:
            break
    assert failing > 10


def test_a_kill_while_a_new_folder_is_written_leaves_none(tmp_path):
    (tmp_path / "parent").mkdir()
    for state in states_after_kills(tmp_path / "parent", lambda each: write(each / "out", "new")):
        assert not (state / "out").exists() or len(contents(state / "out")) == len(NAMES)
        write(state / "out", "again")
        assert contents(state / "out") == dict.fromkeys(NAMES, "again")


def test_a_rerun_clears_what_killed_runs_left_but_not_a_live_one(tmp_path):
    with staged_file(tmp_path / "slow") as slow:
        slow.write_text("slow")
        put(tmp_path, {".moda-partial-dead/x": "", ".moda-partial-dead.lock": ""})
        with staged_file(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert contents(tmp_path) == {"slow": "slow", "quick": "quick"}


def test_runs_at_the_same_time_leave_one_whole(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write(tmp_path / "out", str(number)), range(12)))
    found = contents(tmp_path / "out")
    assert found == dict.fromkeys(NAMES, found["marker"])


def test_the_current_folder_keeps_files_that_are_not_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(Path(), MINE | {"README.md": "mine"})
    with pytest.raises(ModaError, match="README.md of its own"):
        write(Path(), "first")
    Path("README.md").unlink()
    write(Path(), "first")
    write(Path(), "second", ["marker"])
    assert contents(Path()) == MINE | {"marker": "second"}


def test_a_bundle_that_was_being_replaced_says_so(bundle, bundle_path, tmp_path):
    folder = Path(shutil.copytree(bundle_path, tmp_path / "out"))
    states = states_after_kills(folder, lambda each: moda_jax.save(bundle, each))
    with pytest.raises(ModaError, match="was stopped. Run that again"):
        moda_jax.load(next(each for each in states if not (each / "bundle.json").exists()))


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "name", ["bundle", "adapted", *(f"t.{k}" for k in ("csv.gz", "parquet", "xlsx", "dta", "sav"))]
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # xlsxwriter leaves scratch files open.
def test_a_full_disk_keeps_the_earlier_output(bundle, adapted, target, tmp_path, name):
    result = {"bundle": bundle, "adapted": adapted}.get(name, target[:200])
    moda_jax.save(result, tmp_path / name)
    earlier = contents(tmp_path)
    largest = max(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    for room in (0, largest // 2, largest - 1):
        with pytest.raises((OSError, ModaError)), files_of_at_most(room):
            moda_jax.save(result, tmp_path / name)
        assert contents(tmp_path) == earlier
    if name == "t.xlsx":
        gc.collect()
