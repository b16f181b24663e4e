"""Table 5: train on one domain, and score all the others.

python -m experiments.paper1.single_domain --data=senti.parquet,cap.parquet --out=results
"""

from collections.abc import Iterator

import pandas as pd
from absl import flags

from experiments import common, results
from experiments.paper1 import protocol


def measure(corpus: pd.DataFrame) -> Iterator[dict[str, object]]:
    for domain in common.DOMAINS.value or corpus["domain"].unique():
        source = common.rows_of(common.training_rows(corpus[~corpus["test"]]), domain)
        others = corpus[corpus["domain"] != domain].groupby("domain")
        for (head, dsnorm), name in protocol.techniques().items():
            options = common.training("paper") | {"dsnorm": dsnorm}
            bundle = common.train(source, head, seed=common.SEED.value, **options)
            right = [protocol.correct(bundle, target, protocol.ON.value) for _, target in others]
            yield {"domain": domain, "technique": name, "accuracy": pd.concat(right).mean()}


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row}
        for name, corpus in protocol.split_corpora()
        for row in measure(corpus)
    )
    results.report(rows, protocol.with_spread(rows, rows["technique"]))


if __name__ == "__main__":
    flags.FLAGS.set_default("on", "validation")
    common.launch(main, **protocol.QUICK, techniques="Base,DSNorm+DSBias")
