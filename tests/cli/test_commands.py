import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.corpora import partly_labelled


@pytest.fixture
def data(moda, target):
    table = partly_labelled(target).assign(id=[f"{i:04}" for i in range(len(target))])
    table.loc[3, "text"] = ""
    table.to_csv("data.csv", index=False)
    return pd.read_csv("data.csv", dtype=str, keep_default_na=False)


def test_adapt_writes_the_contracts_files(moda, bundle_path, data):
    Path("flags.txt").write_text(f"--bundle={bundle_path}\n--data=data.csv\n--domain_column=x\n")
    run = moda("adapt --flagfile=flags.txt --out=out --by=domain")
    assert run.status == 0
    assert run.out.startswith("Of these 1,500 texts")
    assert "Scoring" in run.err
    assert {path.name for path in Path("out").iterdir()} == {
        "bundle",
        "predictions.csv",
        "measurement.parquet",
        "estimates.json",
        "report.html",
    }
    found = pd.read_csv("out/predictions.csv", dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(found.iloc[:, :4], data)
    assert found.columns[4:].tolist() == [
        *(
            "prediction",
            "p_negative",
            "p_positive",
            "labelled",
            "corrected_negative",
            "corrected_positive",
        )
    ]
    estimates = json.loads(Path("out/estimates.json").read_text())
    assert {
        key: estimates[key] for key in ("level", "method", "rows", "labelled", "differences")
    } == {"level": 0.95, "method": "auto", "rows": 1500, "labelled": 250, "differences": []}
    assert (
        {*estimates["accuracy"]}
        == {*estimates["shares"]["positive"]}
        == {"estimate", "low", "high"}
    )
    assert estimates["groups"]["tweets"]["shares"] == estimates["shares"]
    assert f"Note: {estimates['notes'][0]}" in run.out

    earlier = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    assert moda("adapt --flagfile=flags.txt --out=out --by=domain").status == 0
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == earlier


@pytest.mark.parametrize("flag", ["--nodsnorm", "--dsnorm=false"])
def test_train_takes_absl_booleans(moda, source, flag):
    source.to_parquet("source.parquet")
    Path("names.txt").write_text(source["text"][0].replace(" ", "\n"))
    assert moda(f"train --data=source.parquet --out=b {flag} --exclude_terms=names.txt").status == 0
    assert json.loads(Path("b/bundle.json").read_text())["training"]["dsnorm"] is False
    assert not {*source["text"][0].split()} & {*Path("b/vocabulary.txt").read_text().split()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --data=data.csv", "--out"),
        ("predict --bundle=B --data=data.csv --out=o.csv --speed=9", "--speed"),
        ("predict --bundle=B --data=absent.csv --out=o.csv", "no file"),
        ("predict --bundle=absent --data=data.csv --out=o.csv", "no bundle"),
        ("predict --bundle=B --data=data.csv --out=o.csv --text_column=body", "'text', 'label'"),
        ("predict --bundle=B --data=data.csv --out=o.pdf", "extension"),
        ("predict --bundle=B --data=data.csv --out=./data.csv", "overwrite an input"),
        ("sample --data=data.csv --out=data.csv", "overwrite an input"),
        ("sample --data=data.csv --out=s.csv --n=many", "--n"),
        ("adapt --bundle=B --data=data.csv --out=data.csv", "is a file"),
        ("adapt --data=data.csv --out=o --method=bias", "--bundle"),
        ("adapt --flagfile=absent.txt", "absent.txt"),
        ("train --data=data.csv --out=o --exclude_terms=absent.txt", "absent.txt"),
        ("export --bundle=B --format=transformers --out=o", "has no transformers form"),
    ],
)
def test_a_mistake_is_one_message_and_changes_nothing(moda, bundle_path, data, line, message):
    before = Path("data.csv").read_bytes()
    run = moda(line.replace("=B", f"={bundle_path}"))
    (said,) = [text for text in run.err.splitlines() if not text.endswith("...")]
    assert (run.status, run.out) == (2, "")
    assert message in said
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"data.csv": before}


def test_adapt_does_not_overwrite_its_own_inputs(moda, bundle_path, data):
    assert moda(f"adapt --bundle={bundle_path} --data=data.csv --out=out").status == 0
    for inputs in (
        f"--bundle={bundle_path} --data=out/predictions.csv",
        "--bundle=out/bundle --data=data.csv",
    ):
        assert "overwrite an input" in moda(f"adapt {inputs} --out=out").err


def test_a_labelled_sample_is_neither_overwritten_nor_taken_for_the_table(moda, bundle_path, data):
    assert [moda("sample --data=data.csv --out=s.csv").status for _ in range(2)] == [0, 0]
    adapt = f"adapt --bundle={bundle_path} --out=o"
    assert "no label yet" in moda(f"{adapt} --data=data.csv --labels=s.csv").err
    pd.read_csv("s.csv").assign(label="positive").to_csv("s.csv", index=False)
    assert "may hold labels" in moda("sample --data=data.csv --out=s.csv").err
    assert {*pd.read_csv("s.csv")["label"]} == {"positive"}
    assert "This is a sample" in moda(f"{adapt} --data=s.csv").err
    assert "twice" in moda(f"{adapt} --data=data.csv --labels=s.csv,./s.csv").err


def test_a_terminal_gets_a_progress_bar(bundle_path, data):
    reader, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "moda_jax",
        "predict",
        f"--bundle={bundle_path}",
        "--data=data.csv",
        "--out=o.csv",
    ]
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(terminal)
    assert done.stdout == "Wrote predictions for 1,500 rows to o.csv\n"
    assert "Scoring" in shown
    assert "━" in shown
