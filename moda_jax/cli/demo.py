"""`moda demo`: the producer's and the consumer's commands, run as a user would type them."""

import json
import shlex
from pathlib import Path

import numpy as np

import moda_jax
from moda_jax.cli import commands
from moda_jax.cli.flags import parse
from moda_jax.io.outputs import check_folder, staged_folder
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import write_table
from moda_jax.report.blocks import Table
from moda_jax.report.sentences import level_text, percent, with_interval
from moda_jax.report.terminal import as_plain_text
from moda_jax.workflows.demo import TARGET, demo_tables

_CREDIT = "Snippets rated by people for Hutto and Gilbert (2014), VADER. MIT licence."
_FILES = ("source.csv", "target.csv", "labels.csv", "truth.csv", "DEMO-DATA.txt")


def demo(out: Path = Path("moda-demo")) -> str:
    check_folder(out, _FILES)
    tables = demo_tables()
    with staged_folder(out, _FILES) as folder:
        for name, rows in zip(_FILES, tables, strict=False):
            write_table(folder / name, [rows])
        (folder / _FILES[-1]).write_text(_CREDIT + "\n")
    print(f"Data: {_CREDIT}")

    bundle, adapted, target = out / "bundle", out / "adapted", out / "target.csv"
    _step("A producer trains on three domains.", "train", data=out / "source.csv", out=bundle)
    _step(
        f"A consumer has {len(tables.target):,} {TARGET}, and draws rows to label.",
        "sample",
        data=target,
        out=out / "sample.csv",
    )
    _step(
        "labels.csv is that sample with the raters' labels filled in. The consumer adapts.",
        "adapt",
        bundle=bundle,
        data=target,
        labels=out / "labels.csv",
        out=adapted,
    )

    estimates = json.loads((adapted / "estimates.json").read_text("utf-8"))
    truth = np.array(tables.truth["label"])
    before = np.array(moda_jax.predict(bundle, tables.target)["prediction"])
    after = np.array(read_table(adapted / "predictions.csv")["prediction"])
    compared = (
        ("accuracy before", estimates["metrics"]["before"]["accuracy"], before == truth),
        ("accuracy after", estimates["accuracy"], after == truth),
        ("share negative", estimates["shares"]["negative"], truth == "negative"),
    )
    rows = [(name, with_interval(found), percent(hits.mean())) for name, found, hits in compared]
    header = ("", f"estimate ({level_text(estimates)} interval)", "truth")
    counted = percent(np.mean(before == "negative"))
    print(
        "\n# The demo knows every label (truth.csv), so it can check the estimates.\n"
        f"{as_plain_text(Table(header, rows))}\n\n"
        f"Counting the unadapted model's predictions gives {counted} negative."
    )

    regression, is_short = out / "regression", np.array(tables.target["length"]) == "short"
    _step(
        f"Are short {TARGET} less often negative? The consumer fits a regression.",
        "estimate",
        result=adapted,
        formula="negative ~ length",
        out=regression,
    )
    gap = np.mean(truth[is_short] == "negative") - np.mean(truth[~is_short] == "negative")
    labelling = ["label", f"--data={target}", f"--bundle={bundle}", f"--out={out / 'mine.csv'}"]
    return (
        f"\nWith every label, the coefficient of length[T.short] is {gap:z.3f}.\n"
        f"Open {adapted / 'report.html'} and {regression / 'report.html'}\n\n"
        f"To try labelling these texts yourself, run:\nmoda {shlex.join(labelling)}"
    )


def _step(story: str, name: str, **flags: Path | str) -> None:
    arguments = [name, *(f"--{flag}={value}" for flag, value in flags.items())]
    print(f"\n# {story}\n$ moda {shlex.join(arguments)}", flush=True)
    print(getattr(commands, name)(**parse(arguments)[1]), flush=True)
