"""Table 15: McNemar's test on the pooled test rows of the held-out domains, and its power.

    python -m experiments.paper1.significance --data=senti.parquet,cap.parquet --out=results

Power is that of a test set of this size, if the models differ as they do on the other rows. A test
that finds nothing, and had little power, is inconclusive.
"""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from experiments import common, results
from experiments.paper1 import protocol
from moda_jax.stats.significance import mcnemar_p, mcnemar_power

_LEVEL, _ENOUGH_POWER = 0.05, 0.8


def verdict(gain: float, p: float, power: float) -> str:
    """Of the claim that the gain is positive."""
    if p < _LEVEL:
        return "holds" if gain > 0 else "reversed"
    return "does not hold" if power >= _ENOUGH_POWER else "inconclusive"


def measure(corpus: pd.DataFrame) -> Iterator[dict[str, object]]:
    best, parts = protocol.recommended(), defaultdict(list)
    for name, bundle, target in protocol.held_out(corpus, "Base", "DSBias", best):
        parts[name].append(protocol.correct(bundle, target).set_axis(target["test"]))
    right = {name: pd.concat(each) for name, each in parts.items()}
    for other in [name for name in right if name != best]:
        only = pd.DataFrame({0: right[other] & ~right[best], 1: right[best] & ~right[other]})
        test, rest = only[only.index], only[~only.index]
        figures = {
            "gain": test[1].mean() - test[0].mean(),
            "p": float(mcnemar_p(*test.sum())),
            "power": mcnemar_power(*rest.mean() * len(test), len(test), _LEVEL, common.SEED.value),
        }
        yield {"comparison": f"{other} against {best}", **figures, "verdict": verdict(**figures)}


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row}
        for name, corpus in protocol.split_corpora()
        for row in measure(corpus)
    )
    results.report(rows, rows.set_index(["corpus", "comparison"]))


if __name__ == "__main__":
    common.launch(main, **protocol.QUICK)
