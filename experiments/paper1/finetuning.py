"""Figure 5: domain fine-tuning by number of labels, beside fine-tuning the base model on them.

    python -m experiments.paper1.finetuning --data=arxiv.parquet --model=encoder --out=results

Accuracy is on the held-out domain's rows that got no label.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from absl import flags

from experiments import common, results
from experiments.paper1 import protocol

COUNTS = flags.DEFINE_list("counts", ["125", "250", "500", "1000"], "Numbers of labels.")
ALONE_EPOCHS = flags.DEFINE_integer("alone_epochs", 15, "The most epochs on the labels alone.")


def measure(corpus: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    options = common.training("paper") | {"epochs": ALONE_EPOCHS.value, "seed": common.SEED.value}
    for _, bundle, target in protocol.held_out(corpus, "DSBias"):
        for count in map(int, COUNTS.value):
            for draw, labels in enumerate(protocol.draws(target, count)):
                alone = common.train(target[labels.notna()], "intercept", **options)
                for line, right in {
                    "DSBias": protocol.adapted(bundle, target, labels, method="bias"),
                    "DFT": protocol.adapted(bundle, target, labels, method="finetune"),
                    "base model, fine-tuned": protocol.correct(alone, target),
                }.items():
                    yield target["domain"][0], count, draw, line, right[labels.isna()].mean()


def main() -> None:
    rows = pd.DataFrame(
        [(name, *row) for name, corpus in protocol.split_corpora() for row in measure(corpus)],
        columns=["corpus", "domain", "labels", "draw", "line", "accuracy"],
    )
    table = rows.pivot_table("accuracy", ["corpus", "labels"], "line", sort=False)
    draw = partial(results.curves, rows=rows, panel=["corpus"], line="line", value="accuracy")
    results.report(rows, table, draw)


if __name__ == "__main__":
    flags.FLAGS.set_default("model", "encoder")
    common.launch(main, **protocol.QUICK | {"epochs": 1}, counts="20", alone_epochs=1)
