"""How soon `moda label` shows its first text, and each next one, in headless Chromium.

    python -m experiments.benchmarks.page --data=senti.parquet

The start is from the command to the first text. A wait is from a key to the next text, while the
encoder reads and rounds are drawn, for a coder who takes `--seconds` for each text. Then a round of
`sample --targeted` is timed on the same sheet, as a command of its own.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import flags
from playwright.sync_api import sync_playwright

from experiments import common, results
from experiments.benchmarks.inputs import batches
from experiments.benchmarks.timing import time_module
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import write_table

ROWS = flags.DEFINE_list("rows", ["5000", "1000000"], "Sizes of table.")
SHEETS = flags.DEFINE_list("sheets", ["csv", "xlsx"], "Formats of the sheet.")
LABELS = flags.DEFINE_integer("labels", 250, "Texts to label.")
SECONDS = flags.DEFINE_float("seconds", 0.4, "What the coder takes for a text.")

# The page's own clock is used, since each call from outside takes some milliseconds.
_TIMED_KEY = """key => new Promise(resolve => {
  const start = performance.now(), place = document.getElementById("place");
  new MutationObserver(() => resolve(performance.now() - start)).observe(place, {childList: true});
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def timed(tab: Any, data: Path, sheet: Path, classes: list[str]) -> dict[str, float]:
    shared = [f"--data={data}", *(f"--base={each}" for each in common.BASE.value or ())]
    own = [f"--out={sheet}", f"--classes={','.join(classes)}", f"--n={LABELS.value + 1}"]
    command = [sys.executable, "-m", "moda_jax", "label", *shared, *own, "--nobrowser"]
    start, waits = time.perf_counter(), []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            tab.goto(process.stdout.readline().split()[-1])
            tab.wait_for_selector("#text p")
            start = time.perf_counter() - start
            for _ in range(LABELS.value):
                time.sleep(SECONDS.value)
                key = len(tab.text_content("#text")) % len(classes) + 1
                waits.append(tab.evaluate(_TIMED_KEY, str(key)))
        finally:
            process.kill()
    more = [f"--extend={sheet}", f"--n={2 * LABELS.value}", f"--out={sheet.with_stem('next')}"]
    return {
        "start_seconds": start,
        "median_wait_ms": statistics.median(waits),
        "99th_percentile_ms": np.quantile(waits, 0.99),
        "longest_wait_ms": max(waits),
        "targeted": "draw_record" in read_table(sheet).column_names,
        "round_seconds": time_module(
            "moda_jax", "sample", *shared, *more, "--targeted", repeats=1
        ).seconds,
    }


def main() -> None:
    [(_, corpus)], rows = common.corpora(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in map(int, ROWS.value):
            with tempfile.TemporaryDirectory() as folder:
                data, classes = Path(folder, "table.parquet"), sorted({*corpus["label"]})
                write_table(data, batches(corpus, "usual", count, 0, common.SEED.value))
                for kind in SHEETS.value:
                    found = timed(browser.new_page(), data, data.with_name(f"s.{kind}"), classes)
                    rows.append({"rows": count, "sheet": kind, **found})
    results.report(rows := pd.DataFrame(rows), rows.set_index(["rows", "sheet"]))


if __name__ == "__main__":
    common.launch(main, rows="500", sheets="csv", labels=20, seconds=0, base="none")
