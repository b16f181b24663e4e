"""The speed of `estimate`, beside `ppi-python` and pyfixest.

    python -m experiments.benchmarks.estimate

The tables are simulated: 20 columns, 1,000 clusters and 1,000 labels. `ppi-python` gets its
matrices ready-made, fits no clusters, and is timed once Numba has compiled it. pyfixest gets every
label, and corrects nothing.
"""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from scipy.special import expit

import moda_jax
from experiments import common, results
from experiments.benchmarks.timing import Cost, compared, time_call, time_module

ROWS = flags.DEFINE_list("rows", ["5000", "100000", "1000000"], "Sizes of table.")
WORK = flags.DEFINE_list("work", None, "The questions to time (default all).")

_COLUMNS = [f"x{number}" for number in range(20)]
_TERMS = " + ".join(_COLUMNS)
_NO_PEER = Cost(float("nan"))


def simulated(rows: int, labels: int = 1000) -> pd.DataFrame:
    rng = np.random.default_rng(common.SEED.value)
    table = pd.DataFrame(rng.normal(size=(rows, len(_COLUMNS))), columns=_COLUMNS)
    table["cluster"], table["speaker"] = rng.integers(0, [[1000], [max(rows // 200, 2)]], (2, rows))
    table["date"] = (np.datetime64("2019-01-01") + rng.integers(0, 1460, rows)).astype(str)
    table["party"] = rng.choice(["left", "centre", "right"], rows)
    logits = table[_COLUMNS] @ rng.normal(0, 0.2, len(_COLUMNS)) + rng.normal(0, 1.5, rows)
    table["truth"] = (rng.random(rows) < expit(logits)).astype(int)
    table["outcome"] = table["truth"] + table["x0"] + rng.normal(size=rows)
    table["p_1"] = expit(logits + rng.normal(0, 0.7, rows))
    table["p_0"] = 1 - table["p_1"]
    return table.assign(label=table["truth"].where(rng.permutation(rows) < min(labels, rows // 4)))


def peers(table: pd.DataFrame) -> dict[str, Cost]:
    with warnings.catch_warnings(action="ignore"):
        import pyfixest
        from ppi_py import ppi_logistic_ci, ppi_ols_ci

        x, known = (
            np.column_stack([np.ones(len(table)), table[_COLUMNS]]),
            table["label"].notna().to_numpy(),
        )
        y, p = table["truth"].to_numpy(float), table["p_1"].to_numpy()
        arguments = x[known], y[known], p[known], x[~known], p[~known]
        calls = {
            "logit": partial(ppi_logistic_ci, *arguments),
            "linear": partial(ppi_ols_ci, *arguments),
        }
        calls["fixed effects"] = partial(
            pyfixest.feols, f"truth ~ {_TERMS} | speaker", table, {"CRV1": "cluster"}
        )
        for call in calls.values():
            call()
        return {work: time_call(call) for work, call in calls.items()}


def timed(rows: int, folder: Path) -> Iterator[dict[str, object]]:
    table = simulated(rows)
    result = moda_jax.adapt(data=table, score_columns="p_0,p_1", assume_random=True)
    moda_jax.save(result, folder / "result")
    of_peers, clustered = peers(table), {"cluster": "cluster"}
    questions = {
        "logit": {"formula": f"label ~ {_TERMS}", "family": "logit", **clustered},
        "linear": {"formula": f"label ~ {_TERMS}", **clustered},
        "fixed effects": {"formula": f"label ~ {_TERMS} | speaker", **clustered},
        "measured predictor": {"formula": f"outcome ~ label + {_TERMS}", **clustered},
        "trends": {"by": "party", "time": "date:month"},
    }
    for work in WORK.value or questions:
        question = questions[work]
        moda_jax.estimate(result, **question)
        ours = time_call(partial(moda_jax.estimate, result, **question))
        given = [f"--{flag}={value}" for flag, value in question.items()]
        command = time_module(
            "moda_jax",
            "estimate",
            f"--result={folder / 'result'}",
            f"--out={folder / 'out'}",
            *given,
        )
        row = compared(work, ours, of_peers.get(work, _NO_PEER))
        yield {
            "rows": rows,
            **row,
            "command_seconds": command.seconds,
            "megabytes": command.megabytes,
        }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame(row for size in ROWS.value for row in timed(int(size), Path(folder)))
    results.report(rows, rows.set_index(["work", "rows"]).sort_index())


if __name__ == "__main__":
    common.launch(main, needs=(), rows="2000", work="logit,fixed effects", repeats=1)
