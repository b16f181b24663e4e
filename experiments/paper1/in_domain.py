"""Table 6: Base on a domain's test rows, when it was trained with that domain and without.

python -m experiments.paper1.in_domain --data=senti.parquet,cap.parquet --out=results
"""

from collections.abc import Iterator

import pandas as pd

from experiments import common, results
from experiments.paper1 import protocol


def measure(corpus: pd.DataFrame) -> Iterator[dict[str, object]]:
    source = common.training_rows(corpus[~corpus["test"]])
    options = common.training("paper") | {"dsnorm": False, "seed": common.SEED.value}
    on_all = common.train(source, "intercept", **options)
    for _, without, target in protocol.held_out(corpus, "Base"):
        for name, bundle in (("in domain", on_all), ("out of domain", without)):
            accuracy = protocol.correct(bundle, target, "test").mean()
            yield {"domain": target["domain"][0], "technique": name, "accuracy": accuracy}


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row}
        for name, corpus in protocol.split_corpora()
        for row in measure(corpus)
    )
    results.report(rows, protocol.with_spread(rows, rows["technique"], baseline="in domain"))


if __name__ == "__main__":
    common.launch(main, **protocol.QUICK)
