"""The flags and the protocols that the launchers share."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import app, flags, logging

import moda_jax
from moda_jax.cli.flags import strength
from moda_jax.errors import listed
from moda_jax.io.tables.columns import find_column, text_of
from moda_jax.io.tables.reading import read_table
from moda_jax.report.sentences import records_of
from moda_jax.runtime import hosts
from moda_jax.study.label_cells import cells_of
from moda_jax.study.names import categories
from moda_jax.training.flags import unused_flags
from moda_jax.training.heads.choice import technique_of

DATA = flags.DEFINE_list("data", None, "Tables of text, label and domain.")
DOMAIN_COLUMN = flags.DEFINE_string("domain_column", "domain", "The column of domains.")
OUT = flags.DEFINE_string("out", None, "Folder for the rows, the table and the figure.")
TITLE = flags.DEFINE_string("title", None, "Name of those files (default: from the launcher).")
SEED = flags.DEFINE_integer("seed", 0, "Seed of every draw.")
QUICK = flags.DEFINE_bool("quick", False, "Run at a size that only shows that the launcher works.")
MODEL = flags.DEFINE_string("model", "linear", "train's model.")
BASE = flags.DEFINE_list("base", None, "train's base. A benchmark takes several.")
VECTORS = flags.DEFINE_string("vectors", None, "Generic word vectors.")
EPOCHS = flags.DEFINE_integer("epochs", None, "The most epochs of a network.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", None, "train's batch_size.")
LEARNING_RATE = flags.DEFINE_float("learning_rate", None, "train's learning_rate.")
REVERSAL = flags.DEFINE_string("reversal", None, "GR's strength: a number, or ramp.")
ADVERSARY = flags.DEFINE_string("adversary", None, "GR's domain classifier: linear or deep.")
SENTENCE_WIDTH = flags.DEFINE_integer("sentence_width", None, "Of a CNN or a BiLSTM.")
RECIPE = flags.DEFINE_string("recipe", None, "train's recipe (default: the launcher's).")
DOMAINS = flags.DEFINE_list("domains", None, "The domains to test on (default all).")
DOMAIN_ROWS = flags.DEFINE_integer("domain_rows", None, "Rows to draw from each domain.")
SOURCE_ROWS = flags.DEFINE_integer("source_rows", None, "Of those, the rows to train on.")
FIRST_WORDS = flags.DEFINE_integer("first_words", None, "Cut each text to this many words.")
DISTRIBUTED = flags.DEFINE_bool("distributed", False, "Share the work among a cluster's hosts.")
COORDINATOR = flags.DEFINE_string("coordinator", None, "As for the commands.")
HOSTS = flags.DEFINE_integer("hosts", None, "As for the commands.")
HOST = flags.DEFINE_integer("host", None, "As for the commands.")


def launch(
    main: Callable[[], None], *, needs: tuple[str, ...] = ("data",), **quick: object
) -> None:
    """Run a launcher. `quick` holds the defaults of its flags under `--quick`."""

    def run(_: list[str]) -> None:
        for name, value in quick.items() if QUICK.value else ():
            flags.FLAGS.set_default(name, value)
        logging.set_verbosity(logging.WARNING)
        try:
            if DISTRIBUTED.value or COORDINATOR.value:
                hosts.join(COORDINATOR.value, HOSTS.value, HOST.value)
            main()
            hosts.wait_for_all()
        except moda_jax.ModaError as error:
            raise app.UsageError(str(error), exitcode=2) from error

    flags.mark_flags_as_required(list(needs))
    app.run(run)


def corpora() -> Iterator[tuple[str, pd.DataFrame]]:
    names = [Path(path).stem for path in DATA.value or ()]
    for path, name in zip(DATA.value or (), names, strict=True):
        table = read_table(path, ["text", "label", DOMAIN_COLUMN.value])
        corpus = pd.DataFrame({"text": text_of(table, "text").to_pandas()})
        for column in ("label", "domain", "split"):
            if column != "split" or find_column(table, column) is not None:
                # Spelled as the library spells them, so that its predictions can be compared.
                own = DOMAIN_COLUMN.value if column == "domain" else column
                cells = cells_of(table, None, own, "data", optional=own == "domain")
                values, numbers = categories(cells)
                corpus[column] = np.array([*values, ""])[numbers]
        corpus = corpus[corpus["label"] != ""].reset_index(drop=True)
        if unknown := {*(DOMAINS.value or ())} - {*corpus["domain"]}:
            raise moda_jax.ModaError(f"{path} has no domain {listed(unknown)}. Check --domains.")
        corpus = _drawn(corpus, DOMAIN_ROWS.value)
        if FIRST_WORDS.value:
            corpus["text"] = corpus["text"].str.split().str[: FIRST_WORDS.value].str.join(" ")
        yield name if names.count(name) == 1 else path, corpus


def training(recipe: str = "best") -> dict[str, Any]:
    """`train`'s keywords, from the flags."""
    return {
        "model": MODEL.value,
        "recipe": RECIPE.value or recipe,
        "base": BASE.value[0] if BASE.value else None,
        "vectors": VECTORS.value,
        "epochs": EPOCHS.value,
        "batch_size": BATCH_SIZE.value,
        "learning_rate": LEARNING_RATE.value,
        "reversal": REVERSAL.value and strength(REVERSAL.value),
        "adversary": ADVERSARY.value,
        "sentence_width": SENTENCE_WIDTH.value,
    }


def train(rows: pd.DataFrame, head: Any, **options: Any) -> moda_jax.Bundle:
    """`moda_jax.train`, less the flags that are meant for other heads."""
    return moda_jax.train(rows, head=head, **_used_by([head], options))


def _used_by(heads: Iterable[Any], options: dict[str, Any]) -> dict[str, Any]:
    unused = unused_flags(options["model"], [technique_of(head, False, "best") for head in heads])
    return {flag: value for flag, value in options.items() if flag not in unused}


def held_out(
    source: pd.DataFrame, techniques: Any = (("dsbias", None),), **options: Any
) -> Iterator[Any]:
    """`moda_jax.sweep`, with finished work kept below `--out`, where other launchers find it."""
    checkpoints = OUT.value and Path(OUT.value) / "checkpoints"
    source, options = training_rows(source), _used_by((head for head, _ in techniques), options)
    for cell in moda_jax.sweep(
        source, techniques, [SEED.value], held_out=DOMAINS.value, checkpoints=checkpoints, **options
    ):
        print(f"Without {cell.domain}: {cell.head}", file=sys.stderr)
        yield cell


def training_rows(source: pd.DataFrame) -> pd.DataFrame:
    return _drawn(source, SOURCE_ROWS.value)


def _drawn(corpus: pd.DataFrame, count: int | None) -> pd.DataFrame:
    if not count:
        return corpus
    shuffled = corpus.sample(frac=1, random_state=SEED.value)
    return shuffled.groupby("domain").head(count).reset_index(drop=True)


def rows_of(corpus: pd.DataFrame, domain: str) -> pd.DataFrame:
    return corpus[corpus["domain"] == domain].reset_index(drop=True)


def draw_labels(target: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.Series:
    """The labels of `count` random rows, with the others missing."""
    return target["label"].where(rng.permutation(len(target)) < count)


def adapted_unless_doubted(*arguments: Any, **options: Any) -> moda_jax.Adaptation | None:
    """`adapt`, or `None` after a false alarm of its checks, as thousands of draws may raise."""
    try:
        result = moda_jax.adapt(*arguments, **options)
    except moda_jax.ModaError as error:
        if "learned from" not in str(error):
            raise
        return None
    records = records_of(result.estimates).values()
    return result if all(each["corrected"] for each in records) else None
