"""The demo's tables: three domains for a producer, and a fourth for a consumer."""

from typing import NamedTuple

import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.runtime.cache import cache_folder
from moda_jax.training.demo_corpus import demo_corpus
from moda_jax.workflows.sample import sample

TARGET = "tweets"


class DemoTables(NamedTuple):
    """`truth` is `target` with all its labels, which only a demo can have."""

    source: pa.Table
    target: pa.Table
    labels: pa.Table
    truth: pa.Table


def demo_tables() -> DemoTables:
    corpus = demo_corpus(cache_folder())
    is_target = pc.equal(corpus["domain"], TARGET)
    truth = corpus.filter(is_target).select(["text", "label"])
    is_long = pc.greater(pc.utf8_length(truth["text"]), 80)
    target = truth.select(["text"]).append_column("length", pc.if_else(is_long, "long", "short"))
    drawn = sample(target).table
    answers = truth["label"].take(pc.subtract(drawn["row_id"], 1))
    labels = drawn.set_column(drawn.column_names.index("label"), "label", answers)
    return DemoTables(corpus.filter(pc.invert(is_target)), target, labels, truth)
