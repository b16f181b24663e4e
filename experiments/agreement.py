"""How often the 95% interval of Krippendorff's alpha holds that of a whole table.

    python -m experiments.agreement --data=cebab.parquet --coders=stars_1,stars_2

The coders' columns hold numbers. They are read as ratings, as classes, and as a rare yes/no code:
whether a rating is the lowest.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from experiments import common, results
from moda_jax.io.tables.columns import numbers_of
from moda_jax.io.tables.reading import read_table
from moda_jax.stats.agreement import krippendorff_alpha

CODERS = flags.DEFINE_list("coders", None, "A column for each coder.")
LABELS = flags.DEFINE_list("labels", ["30", "100", "250"], "Numbers of rows that all coders label.")
DRAWS = flags.DEFINE_integer("draws", 1000, "Draws for each number.")


def measure(ratings: np.ndarray) -> Iterator[dict[str, object]]:
    ratings, rng = (
        ratings[:, ~np.isnan(ratings).any(0), None],
        np.random.default_rng(common.SEED.value),
    )
    forms = {
        "interval": ratings,
        "nominal": ratings == np.unique(ratings),
        "yes/no": ratings == ratings.min(),
    }
    for scale, outcomes in forms.items():
        outcomes = outcomes.astype(float)
        truth = krippendorff_alpha(outcomes, 0.95).estimate
        for count in map(int, LABELS.value):
            for _ in range(DRAWS.value):
                if found := krippendorff_alpha(rng.choice(outcomes, count, False, axis=1), 0.95):
                    covered, width = found.low <= truth <= found.high, found.high - found.low
                    yield {
                        "scale": scale,
                        "labels": count,
                        "alpha": truth,
                        "covered": covered,
                        "width": width,
                    }


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": Path(path).stem, **row}
        for path in common.DATA.value
        for table in [read_table(path, CODERS.value)]
        for row in measure(np.stack([numbers_of(table, name) for name in CODERS.value]))
    )
    results.report(rows, rows.groupby(["corpus", "scale", "labels"], sort=False).mean())


if __name__ == "__main__":
    common.launch(main, needs=("data", "coders"), labels="50", draws=40)
