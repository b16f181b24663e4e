"""What to show of each other verb's result, in a terminal or a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from moda_jax.errors import listed
from moda_jax.io.tables.cells import as_text
from moda_jax.report.blocks import Block, Table
from moda_jax.report.estimates import by_class_table, metrics_table
from moda_jax.report.sentences import (
    Json,
    gold_sentence,
    level_text,
    percent,
    ratio,
    shift_headline,
)

if TYPE_CHECKING:
    from moda_jax.bundle import Bundle
    from moda_jax.workflows.embed import Embedding
    from moda_jax.workflows.sample import Sample
    from moda_jax.workflows.shift import Shift

_LISTED_WORDS = 15
# How far a rarer word moved is mostly noise.
_COMMON_WORDS = 1000
_PREVIEW_ROWS, _PREVIEW_COLUMNS = 5, 6


def of_bundle(bundle: Bundle) -> list[Block]:
    facts = {"measures": bundle.measures, "features": f"{bundle.instrument.shape[0]:,}"}
    if training := bundle.training:
        facts["trained on"] = listed((domain.name for domain in training.domains), 8)
        facts["recipe"] = f"{training.recipe}: {training.chosen}"
    if adapted := bundle.adaptation:
        facts["adapted"] = f"by {adapted.method}, with {adapted.labelled:,} labels"
    return [Table((), [*facts.items()], names=2)]


def of_training(bundle: Bundle) -> list[Block]:
    facts = bundle.training
    assert facts is not None
    shown = ratio if bundle.rating else percent
    rows = [
        (
            domain.name,
            f"{domain.rows:,}",
            shown(domain.in_domain_accuracy),
            shown(domain.held_out_accuracy),
            shown(domain.held_out_adapted_accuracy),
        )
        for domain in facts.domains
    ]
    measured = f"Classes: {', '.join(bundle.classes)}"
    if bundle.rating:
        measured = f"{bundle.measures.capitalize()}. The figures are correlations."
    return [
        f"{measured}\nChosen by {facts.chosen_by}: {facts.chosen}",
        Table(("domain", "rows", "in-domain", "held out", "held out, adapted"), rows),
        "There is one domain. --domain_column names a column of them." * (len(facts.domains) == 1),
    ]


def of_sample(sample: Sample) -> list[Block]:
    expected = [("(all rows)", sample.expected), *sample.expected_by_group.items()]
    rows = [
        (name, f"{e.rows:,}", f"{e.drawn:,}", f"{100 * e.width:.1f} points") for name, e in expected
    ]
    return [
        Table(("group", "rows", "drawn", "interval width"), rows),
        "Widths are for a share of 50%. Other shares, and a good model, narrow them.",
        f"The rows are those of {sample.clusters:,} whole clusters. Expect wider intervals than "
        "these, as far as a cluster's rows are alike."
        if sample.clusters
        else "",
        f"This is round {sample.rounds} of a targeted sample. Its rows "
        "had unequal chances, so do not count its labels yourself: `moda adapt` weighs them."
        if sample.rounds
        else "",
    ]


def first_rows(table: pa.Table) -> Table:
    corner = table[:_PREVIEW_ROWS].select(range(min(table.num_columns, _PREVIEW_COLUMNS)))
    columns = [as_text(cells).fill_null("").to_pylist() for cells in corner.columns]
    return Table(corner.column_names, [*zip(*columns, strict=True)], names=len(columns))


def of_evaluation(result: Json) -> list[Block]:
    if "variables" in result:
        records = result["variables"].items()
        return [block for name, each in records for block in (f"# {name}", *of_evaluation(each))]
    models = {"bundle": result} | ({"against": result["against"]} if "against" in result else {})
    blocks = [
        f"{result['rows']:,} labelled rows, with {level_text(result)} intervals"
        + f" that cover any labels for {result['skipped']:,} skipped rows"
        * (result["skipped"] > 0 and "scale" not in result),
        metrics_table(models, result),
        "" if "scale" in result else by_class_table({"": result}),
    ]
    if test := result.get("mcnemar"):
        blocks.append(
            f"Rows that only one model gets right: bundle {test['only_bundle_right']:,}, "
            f"against {test['only_against_right']:,}\n"
            f"McNemar's test: p = {test['p']:.3g}, power = {test['power']:.2f}"
        )
    return blocks


def of_embedding(embedding: Embedding) -> list[Block]:
    plan = embedding.recipe
    ranked = embedding.table.drop_null()[:_COMMON_WORDS].sort_by("moved").to_pylist()
    count = min(_LISTED_WORDS, -(-len(ranked) // 2))

    def listing(heading: str, words: list[Json]) -> Table:
        rows = [(w["word"], f"{w['texts']:,}", f"{w['moved']:.3f}") for w in words[:count]]
        return Table((heading, "texts", "cosine distance"), rows)

    return [
        f"Adapted as {plan.alpha:g} x generic + {plan.beta:g} x domain, aligned by "
        f"{plan.alignment}. Of the {len(ranked):,} commonest words with both:",
        listing("moved most", ranked[::-1]),
        listing("moved least", ranked),
    ]


def of_shift(result: Shift) -> list[Block]:
    columns = (column.to_pylist() for column in result.table[:_LISTED_WORDS].columns)
    rows = [
        (word, f"{shift:.3g}", f"{p:.2g}", f"{q:.2g}", f"{first:,}", f"{second:,}")
        for word, shift, p, q, first, second in zip(*columns, strict=True)
    ]
    summary = result.summary
    blocks = [shift_headline(summary), Table(("word", "shift", "p", "q", *summary["groups"]), rows)]
    if gold := summary["gold"]:
        tests = [
            (name.replace("_", "-"), f"{gold[name]['mean']:.1f}", f"{gold[name]['p']:.2g}")
            for name in ("hypergeometric", "frequency_matched")
        ]
        blocks += [gold_sentence(gold), Table(("test", "expected", "p"), tests)]
    return blocks
