"""No command replaces what a person may have typed."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import write_table
from tests.corpora import filled_in, partly_labelled

WRITERS = [
    "sample --data=data.csv",
    "predict --bundle=B --data=data.csv",
    "export --bundle=B",
]
EDITS = {
    "labels": lambda rows: rows.assign(label="positive"),
    "a column of her own": lambda rows: rows.assign(anna="positive"),
    "a column of the table's": lambda rows: rows.assign(domain="positive"),
    "no plan": lambda rows: rows.assign(label="positive").drop(columns="sample_plan"),
}


@pytest.fixture
def run(moda, bundle_path, target):
    partly_labelled(target[:400], 60).to_csv("data.csv", index=False)
    return lambda line: moda(line.replace("=B", f"={bundle_path}"))


def assert_refused(run, line, path):
    before = Path(path).read_bytes()
    done = run(line)
    assert (done.status, Path(path).read_bytes()) == (2, before)
    assert Path(path).name in done.err
    assert "Choose another --out" in done.err


@pytest.mark.parametrize("edit", [*EDITS, "an odd line"])
def test_a_sheet_that_was_typed_in(run, edit):
    assert run("sample --data=data.csv --out=s.csv").status == 0
    if edit in EDITS:
        EDITS[edit](pd.read_csv("s.csv")).to_csv("s.csv", index=False)
    else:
        Path("s.csv").write_text(Path("s.csv").read_text() + 'a,"b' + "," * 20)
    for command in WRITERS:
        assert_refused(run, f"{command} --out=s.csv", "s.csv")


@pytest.mark.parametrize("name", ["o.csv", "o.xlsx", "o.parquet"])
def test_untouched_outputs_and_empty_files_are_replaced(run, name):
    Path(name).touch()
    assert [run(f"{command} --out={name}").status for command in WRITERS * 2] == [0] * 6


def test_labels_that_moda_itself_wrote_stay(run, bundle, target):
    table = pd.read_csv("data.csv")
    sheet = filled_in(moda_jax.sample(table, 20), target)
    for _ in range(2):
        moda_jax.save(sheet, "saved.csv")
    assert run("sample --data=data.csv --extend=saved.csv --n=30 --out=longer.csv").status == 0
    for name in ("saved.csv", "longer.csv"):
        for command in WRITERS:
            assert_refused(run, f"{command} --out={name}", name)
        with pytest.raises(ModaError, match="may hold labels"):
            moda_jax.save(moda_jax.predict(bundle, table), name)


def test_a_users_own_files_in_the_folder(run):
    Path("out").mkdir()
    Path("out/estimates.json").write_text('{"mine": 1}')
    assert_refused(run, "adapt --bundle=B --data=data.csv --out=out", "out/estimates.json")


@pytest.mark.parametrize("name", ["predictions.csv", "estimates.json", "bundle/README.md"])
def test_an_edited_file_of_an_earlier_output(run, name):
    adapt = "adapt --bundle=B --data=data.csv --method=bias --out=out"
    assert [run(adapt).status for _ in range(2)] == [0, 0]
    assert_refused(
        run, "predict --bundle=B --data=data.csv --out=out/predictions.csv", "out/predictions.csv"
    )
    with Path("out", name).open("a") as file:
        file.write("\n")
    assert_refused(run, adapt, f"out/{name}")


def test_a_copy_is_replaced_only_if_it_kept_its_times(bundle, bundle_path, tmp_path):
    moda_jax.save(bundle, shutil.copytree(bundle_path, tmp_path / "exact"))
    plain = shutil.copytree(bundle_path, tmp_path / "plain", copy_function=shutil.copyfile)
    with pytest.raises(ModaError, match="no longer just as Moda wrote it"):
        moda_jax.save(bundle, plain)


def test_labels_typed_into_a_samples_rows_are_saved_and_kept(target, tmp_path):
    sample = moda_jax.sample(target, 20)
    sample.rows["label"] = "positive"
    moda_jax.save(sample, tmp_path / "s.csv")
    assert {*pd.read_csv(tmp_path / "s.csv")["label"]} == {"positive"}
    with pytest.raises(ModaError, match="may hold labels"):
        moda_jax.save(moda_jax.sample(target, 20), tmp_path / "s.csv")


def test_a_file_that_is_saved_while_the_command_runs(tmp_path):
    def batches():
        (tmp_path / "o.csv").write_text("typed meanwhile")
        yield read_table({"text": ["a"]})

    with pytest.raises(ModaError, match="may hold labels"):
        write_table(tmp_path / "o.csv", batches())
    assert (tmp_path / "o.csv").read_text() == "typed meanwhile"
