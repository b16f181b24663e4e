"""How often ordinary slips are noticed, and how often sound labels are doubted.

    python -m experiments.slips --data=senti.parquet,cap.parquet --domain_rows=2500 --draws=10

Each domain is held out in turn, and 250 of its rows are labelled.

- `seen`: a model has learned from all of those labels or from half, and meets them by some route.
- `not random`: the labelled rows are whole documents, or are repeated for each annotator.
- `false alarm`: the checks alone, on many sound samples.
- `one text`: the chance that a training text agrees better with the bundle's sketch than a stranger
  does. 0.5 is a guess, and 1 is certainty.
- `covered`: 95% intervals, for rows drawn with unequal chances and `--probability_column`.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import moda_jax
from experiments import common, results
from moda_jax.adapting.checks.randomness import evidence_of_selection
from moda_jax.adapting.checks.seen import refuse_seen_scores, refuse_seen_texts
from moda_jax.adapting.outside_scores import bundle_of_probabilities
from moda_jax.adapting.results import Adapted, Reviewed
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Answers
from moda_jax.study.matching import keys_of_texts

LABELS = flags.DEFINE_integer("labels", 250, "Labelled rows.")
DRAWS = flags.DEFINE_integer("draws", 10, "Draws of each slip in each domain.")
SOUND_DRAWS = flags.DEFINE_integer("sound_draws", 2000, "Sound samples in each domain.")
COVERAGE_DRAWS = flags.DEFINE_integer("coverage_draws", 100, "Unequal samples in each domain.")

_DOCUMENT_ROWS = 12

Row = tuple[str, str, float]


def is_noticed(call: Callable[[], object]) -> bool:
    try:
        result = call()
    except moda_jax.ModaError as error:
        if "learned from" not in str(error):
            raise
        return True
    return isinstance(result, moda_jax.Adaptation) and not result.estimates["corrected"]


def seen(bundle: moda_jax.Bundle, target: pd.DataFrame, seed: int, folder: Path) -> Iterator[Row]:
    table, sheet = target[["text"]], moda_jax.sample(target, LABELS.value, seed=seed).rows
    sheet["label"] = target["label"].to_numpy()[sheet["row_id"] - 1]

    def by_columns(scored: pd.DataFrame, **columns: object) -> Callable[[], object]:
        return partial(moda_jax.adapt, None, scored, sheet, method="bias", **columns)

    for part, rows in (("all", sheet), ("half", sheet.iloc[: len(sheet) // 2])):
        adapted = moda_jax.adapt(bundle, table, rows).bundle
        moda_jax.save(moda_jax.export(adapted), folder / "lexicon.csv")
        scored = moda_jax.predict(adapted, table)
        # Empty texts make sure that the model knows every class.
        fillers = pd.DataFrame({"text": "", "label": bundle.classes})
        taught = pd.concat([rows[["text", "label"]], fillers])
        peer = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
        peer.fit(taught["text"], taught["label"])
        names = [f"p_{name}" for name in peer.classes_]
        theirs = pd.DataFrame(peer.predict_proba(table["text"]), columns=names)
        routes = {
            "train, then adapt": partial(moda_jax.adapt, moda_jax.train(taught), table, sheet),
            "adapt, then evaluate": partial(moda_jax.evaluate, adapted, sheet),
            "exported lexicon": partial(moda_jax.adapt, folder / "lexicon.csv", table, sheet),
            "predict, then score_columns": by_columns(scored, score_columns=names),
            "predict, then prediction_column": by_columns(scored, prediction_column="prediction"),
            "scikit-learn's scores": by_columns(theirs.join(table), score_columns=names),
        }
        yield from ((f"seen, {part}", route, is_noticed(call)) for route, call in routes.items())


def not_random(bundle: moda_jax.Bundle, target: pd.DataFrame, seed: int) -> Iterator[Row]:
    rng = np.random.default_rng(seed)
    documents = target.index // _DOCUMENT_ROWS
    chosen = rng.choice(documents.max(), LABELS.value // _DOCUMENT_ROWS, replace=False)
    whole = target.assign(label=target["label"].where(documents.isin(chosen)))
    few = target.assign(label=common.draw_labels(target, LABELS.value // 3, rng))
    tables = {
        "whole documents, in order": whole,
        "whole documents, by a column": whole.assign(document=documents).sample(
            frac=1, random_state=rng
        ),
        "a row for each annotator": pd.concat([few, *[few.dropna()] * 2]).sample(
            frac=1, random_state=rng
        ),
    }
    for name, table in tables.items():
        yield "not random", name, is_noticed(partial(moda_jax.adapt, bundle, table, method="bias"))


def false_alarms(bundle: moda_jax.Bundle, target: pd.DataFrame) -> Iterator[Row]:
    texts, rows = pa.array(target["text"].tolist()), np.arange(len(target))
    reading = bundle.instrument.read(texts)
    logits = reading.scores[:, 0]
    reviewed = Reviewed(rows, logits, logits[:, :0], reading.familiarity(), reading.lengths)
    adapted = Adapted("none", bundle.instrument, None, reviewed, [])
    scored = pa.table(moda_jax.predict(bundle, target[["text"]]))
    columns = bundle_of_probabilities(scored.column_names[2:], None, [])
    table = pa.table({"text": texts, "id": rows, "document": rows // _DOCUMENT_ROWS})
    answers = Answers.in_columns({"label": texts})
    rng = np.random.default_rng(common.SEED.value)
    for _ in range(SOUND_DRAWS.value):
        draws = Draws.stratified(0 * rows, rng.choice(rows, LABELS.value, replace=False))
        alarms = {
            "sketch": is_noticed(partial(refuse_seen_texts, bundle.seen, texts.take(draws.rows))),
            "scores": is_noticed(partial(refuse_seen_scores, columns, reviewed, scored, draws)),
            "randomness": evidence_of_selection(answers, draws, adapted, table, ["text"], None, 0),
        }
        yield from (("false alarm", check, bool(alarm)) for check, alarm in alarms.items())


def one_text(bundle: moda_jax.Bundle, corpus: pd.DataFrame, held_out: str) -> Row:
    agreements = bundle.seen[-1].agreements(keys_of_texts(pa.array(corpus["text"].tolist())))
    return (
        "one text",
        "area under the curve",
        roc_auc_score(corpus["domain"] != held_out, agreements),
    )


def covered(bundle: moda_jax.Bundle, target: pd.DataFrame) -> Iterator[Row]:
    doubt = 1 - moda_jax.predict(bundle, target).filter(like="p_").max(axis=1)
    truth = target["label"].value_counts(normalize=True).reindex(bundle.classes, fill_value=0)
    rng = np.random.default_rng(common.SEED.value)
    for draw in range(COVERAGE_DRAWS.value):
        # Up to five times the chance, for doubtful rows and for sure ones in turn.
        chances = 1 + 4 * doubt.rank(pct=True, ascending=bool(draw % 2))
        chances = np.minimum(LABELS.value * chances / chances.sum(), 1)
        labels = target["label"].where(rng.random(len(target)) < chances)
        table = target[["text"]].assign(label=labels, chance=chances)
        result = moda_jax.adapt(bundle, table, probability_column="chance", seed=draw)
        accuracy = np.mean(result.predictions["prediction"] == target["label"])
        checked = [("accuracy", result.estimates["accuracy"], accuracy)]
        checked += [("share", each, truth[k]) for k, each in result.estimates["shares"].items()]
        for name, interval, value in checked:
            yield "covered", name, interval["low"] - 1e-9 <= value <= interval["high"] + 1e-9


def measure(corpus: pd.DataFrame, folder: Path) -> Iterator[Row]:
    for cell in common.held_out(corpus, **common.training()):
        target = common.rows_of(corpus, cell.domain).drop(columns="domain")
        for draw in range(DRAWS.value):
            yield from seen(cell.bundle, target, draw, folder)
            yield from not_random(cell.bundle, target, draw)
        yield from false_alarms(cell.bundle, target)
        yield one_text(cell.bundle, corpus, cell.domain)
        yield from covered(cell.bundle, target)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame(
            [
                (name, *row)
                for name, corpus in common.corpora()
                for row in measure(corpus, Path(folder))
            ],
            columns=["corpus", "kind", "case", "rate"],
        ).astype({"rate": float})
    results.report(rows, rows.pivot_table("rate", ["kind", "case"], "corpus", sort=False))


if __name__ == "__main__":
    common.launch(main, labels=100, draws=1, sound_draws=20, coverage_draws=2)
