"""Tables 2 and 3: every technique, with each domain held out in turn.

    python -m experiments.paper1.held_out --data=senti.parquet,cap.parquet --out=results
    python -m experiments.paper1.held_out --data=senti.parquet --out=roberta --model=encoder

Table 2 is on the held-out domain's test rows. Table 3, with `--on=validation`, is on its other
rows. A rerun with the same `--out` trains nothing twice.
"""

from collections.abc import Iterator

import pandas as pd
from absl import flags

from experiments import common, results
from experiments.paper1 import protocol

DFT_DRAWS = flags.DEFINE_integer("dft_draws", 1, "Draws for domain fine-tuning, which is slow.")


def measure(
    corpus: pd.DataFrame,
) -> Iterator[tuple[str, pd.DataFrame, pd.Series, pd.Series | None]]:
    """Each technique on a target: which rows are right, and the labels that it was given."""
    source, count = corpus[~corpus["test"]], protocol.LABELS.value
    for domain in common.DOMAINS.value or sorted(corpus["domain"].unique()):
        target = common.rows_of(corpus, domain)
        commonest = source["label"][source["domain"] != domain].mode()[0]
        yield "Most common", target, target["label"] == commonest, None

    is_network = not protocol.techniques("DSNorm")
    for name, bundle, target in protocol.held_out(corpus):
        if bundle.training.head != "dsbias":
            yield name, target, protocol.correct(bundle, target), None
            continue
        for draw, labels in enumerate(protocol.draws(target)):
            yield (
                f"{name} ({count})",
                target,
                protocol.adapted(bundle, target, labels, method="bias"),
                labels,
            )
            if is_network and draw < DFT_DRAWS.value:
                right = protocol.adapted(bundle, target, labels, method="finetune")
                yield f"DFT ({count})", target, right, labels
        yield f"{name} (oracle)", target, protocol.correct(bundle, target), None

    for cell in common.held_out(source, **common.training() | {"recipe": "best"}):
        target = common.rows_of(corpus, cell.domain)
        for labels in protocol.draws(target):
            yield f"Moda ({count})", target, protocol.adapted(cell.bundle, target, labels), labels


def main() -> None:
    rows = []
    for name, corpus in protocol.split_corpora():
        for technique, target, right, labels in measure(corpus):
            scored = target["test"] == (protocol.ON.value == "test")
            accuracy = right[scored if labels is None else scored & labels.isna()].mean()
            rows.append((name, target["domain"][0], technique, accuracy))
    table = pd.DataFrame(rows, columns=["corpus", "domain", "technique", "accuracy"])
    results.report(
        table, protocol.with_spread(table, table["technique"]), variant=protocol.ON.value
    )


if __name__ == "__main__":
    common.launch(main, **protocol.QUICK, techniques="Base,GR,DSNorm,DSBias")
