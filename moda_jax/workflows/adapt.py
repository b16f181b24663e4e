"""`adapt`: fit a model to a table, score every row, and estimate accuracy and class shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from moda_jax.adapting.adaptation import METHODS, LabelledTable, adapt_instrument
from moda_jax.adapting.checks.randomness import evidence_of_selection
from moda_jax.adapting.checks.seen import refuse_mixed_scores, refuse_seen_scores, refuse_seen_texts
from moda_jax.adapting.encoder_rows import adapt_on_part, warn_if_long
from moda_jax.adapting.members import Sources, model_for
from moda_jax.adapting.results import READ_COLUMN, Adapted
from moda_jax.arrow import take_rows
from moda_jax.bundle import AdaptationFacts, Bundle
from moda_jax.errors import ModaError, check_at_least, check_choice, check_level, check_seed
from moda_jax.estimands.estimates import Request, Settings, estimate
from moda_jax.estimands.measurement import Measurement, Provenance, in_row_order
from moda_jax.estimands.shares import corrected_outcomes
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import (
    Names,
    has_columns,
    split_names,
    text_of,
    texts_of,
    with_columns,
    without_columns,
)
from moda_jax.io.tables.frames import Data, as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.report.estimates import of_estimates
from moda_jax.report.notebook import as_html
from moda_jax.report.provenance import command_of, data_in_words, model_in_words
from moda_jax.report.sentences import headline, records_of
from moda_jax.study.codebook import CodebookLike
from moda_jax.study.covariates import weights_of
from moda_jax.study.label_cells import aligned
from moda_jax.study.labels import Labels
from moda_jax.study.matching import keys_of_texts
from moda_jax.study.names import ClassNames, grouped_by
from moda_jax.study.plans import is_sample
from moda_jax.study.prior import read_prior
from moda_jax.study.rulings import disagreements, with_rulings
from moda_jax.study.scheme import Scheme
from moda_jax.study.sketch import Sketch
from moda_jax.study.sources import in_clusters, read_answers
from moda_jax.study.variable import named_columns
from moda_jax.workflows.load import BundleLike
from moda_jax.workflows.load_members import load_members

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Adaptation:
    """The adapted `bundle`, the `estimates` as in `estimates.json`, and the `predictions`.

    `disputed` is the table of `disagreements`, or `None` if coders had none. The `measurement` is
    what `estimate` reads.
    """

    bundle: Bundle
    estimates: dict[str, Any]
    table: pa.Table
    disputed: pa.Table | None
    measurement: Measurement
    _source: Data

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`table` as a data frame: every row, with the columns of `predictions.csv`."""
        return as_frame(self.table, self._source)

    @cached_property
    def disagreements(self) -> pd.DataFrame | None:
        """The rows on which coders differ. Fill in `ruling`, and give it back as `rulings`."""
        return None if self.disputed is None else as_frame(self.disputed)

    def __repr__(self) -> str:
        return f"<Adaptation: {headline(self.estimates)}>"

    def _repr_html_(self) -> str:
        return as_html("Adaptation", *of_estimates(self.estimates))


def adapt(
    bundle: BundleLike | Sequence[BundleLike] | None = None,
    data: Data = None,
    labels: Any = None,
    *,
    base: PathLike | None = None,
    encoder_rows: int | None = None,
    codebook: CodebookLike | None = None,
    ratings: Names | None = None,
    rulings: Data = None,
    train_labels: Data = None,
    id_column: str | None = None,
    probability_column: str | None = None,
    cluster: str | None = None,
    weight_column: str | None = None,
    assume_random: bool = False,
    method: str = "auto",
    prior: str | Mapping[str, float] | None = None,
    by: Names | None = None,
    level: float = 0.95,
    classes: ClassNames = None,
    score_columns: Names | None = None,
    prediction_column: Names | None = None,
    rebuild_vectors: bool = False,
    exclude_terms: PathLike | Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: Names | None = None,
    seed: int = 0,
) -> Adaptation:
    """Learn or adapt a model for the whole of a table, of which a random sample is labelled.

    Args:
        data: A table or its path, or just the texts.
        bundle: A bundle or lexicon, a list of them to stack, or `None` to learn from the labels.
            Adapting always starts from the producer's model, not from an earlier adaptation.
        labels: A filled-in sample, a list of them (one per coder), or one label per row with
            `None` for the unlabelled. By default, the filled cells of the label column.
        base: The encoder to learn on, or `"none"`. With no `bundle`, it is `intfloat/e5-small-v2`.
        encoder_rows: Lets encoders read only the labelled rows and this many random others. A word
            model predicts the rest.
        codebook: A YAML file or a dict of the variables, with their classes and definitions.
        ratings: The columns of labels that hold numbers on a scale.
        rulings: The result's `disagreements`, with a `ruling` for some of them.
        train_labels: A table of labelled rows that were not drawn at random. They adapt the
            model and enter no estimate.
        id_column: A column of ids, by which any table of ids and labels can be `labels`.
        probability_column: Each labelled row's chance of being drawn, if the chances differed.
        cluster: For labels from elsewhere: the column of documents or speakers that were drawn
            and labelled whole.
        weight_column: Each row's survey weight, for every estimate.
        assume_random: Vouches for labels that do not look like a random sample. Without it, they
            adapt the model, and give no interval.
        method: `"bias"` is the paper's and changes no weight, `"refit"` also reweighs features,
            `"auto"` blends refits with the unadapted model, and `"finetune"` trains a
            network's layers.
        prior: Class shares known from elsewhere, as `{"a": 0.7}` or `"a:0.7,b:0.3"`.
        by: Columns whose groups get shares of their own.
        level: The confidence level of every interval.
        rebuild_vectors: Whether to learn a model's domain vectors again from this table.
        exclude_terms: Words and phrases that the adapted bundle must not gain.
        score_columns, prediction_column: Other models' scores, and their predicted labels.
        classes: New names for the model's classes, as for `load`.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column: The columns of labels: by default the codebook's, the ratings, or `label`.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> result = adapt("bundle", "target.csv", "labels.csv")
    >>> sorted(result.estimates["shares"]["positive"])[:3]
    ['estimate', 'high', 'low']
    """
    command = command_of(adapt, locals())
    check_choice("method", method, METHODS)
    check_level(level)
    check_seed(seed)
    if encoder_rows is not None:
        check_at_least("encoder_rows", encoder_rows, 1)
    if data is None:
        raise ModaError("Give the table as `data`. To learn from the labels: adapt(data=table).")
    text_columns, excluded_terms = split_names(text_column), read_terms(exclude_terms)
    bundles = load_members(bundle, classes, method)
    sources = Sources(
        bundles, split_names(score_columns), split_names(prediction_column), base, classes
    )
    of_model = bundles[0].bundle.variables if bundles else ()
    scheme = Scheme.of(label_column, ratings, codebook, of_model)

    wanted = [*sources.columns(text_columns), *scheme.columns]
    of_design = [id_column, probability_column, cluster, weight_column]
    table = read_table(as_file(data, sheet, encoding), [*wanted, *split_names(by), *of_design])
    if not len(table):
        raise ModaError("The table has no rows.")
    if is_sample(table):
        raise ModaError("This is a sample. Give it as --labels, and the whole table as --data.")
    refuse_mixed_scores(table, [*sources.score_columns, *sources.prediction_columns])
    groups = grouped_by(table, split_names(by)) if by else None
    scheme = scheme.for_table(table, of_model) if labels is None else scheme
    columns = (text_columns, scheme.columns, id_column, probability_column)
    answers = read_answers(aligned(labels, data), table, *columns, encoding)
    answers = in_clusters(answers, table, cluster) if cluster else answers
    weights = weights_of(table, weight_column) if weight_column else None
    extra = (
        None if train_labels is None else read_table(as_file(train_labels, None, encoding), wanted)
    )
    cells = {
        name: own if extra is None else [*own, text_of(extra, name, "label_column")]
        for name, own in answers.cells.items()
    }
    texts = None
    if has_columns(table, text_columns):
        texts = texts_of(take_rows(table, answers.filled_rows), text_columns)
    model = model_for(sources, scheme, cells, table, text_columns, texts, method)

    found = answers.labels(model.variables, seed)
    if rulings is not None:
        found = with_rulings(found, as_file(rulings, None, encoding), table, text_columns)
    if texts is not None:
        refuse_seen_texts(model.trained_on, texts)
    shares = None if prior is None else read_prior(prior, model.variable.classes)
    given = LabelledTable(
        table, text_columns, found, extra, shares, excluded_terms, rebuild_vectors, seed
    )
    if encoder_rows is None:
        warn_if_long(model.instrument, table, text_columns)
        adapted = adapt_instrument(model.instrument, given, method)
    else:
        adapted = adapt_on_part(model, given, method, encoder_rows)
    doubts, draws = [], max(found, key=len).draws
    if len(draws) and answers.plan is None and not assume_random:
        unlabelled = without_columns(table, scheme.columns)
        doubts = evidence_of_selection(
            answers, draws, adapted, unlabelled, text_columns, groups and groups[1], seed
        )
    if len(draws) and not doubts:
        refuse_seen_scores(model, adapted.reviewed, table, answers.with_equal_chances(draws))

    settings = Settings(
        by=split_names(by),
        prior=None if shares is None else dict(zip(model.classes, shares.tolist(), strict=True)),
        sample_plan=answers.plan,
        probability_column=probability_column,
        assume_random=assume_random,
        weight_column=weight_column,
        cluster=answers.cluster_column,
        encoder_rows=encoder_rows,
    )
    sources.remarks.warnings.extend(answers.warnings(found))
    request = Request(groups, doubts, *sources.remarks, level, seed, settings)
    weighted = [each.weighted(weights) for each in found]
    estimates = estimate(adapted, weighted, request)
    result = _adapted_bundle(model, adapted, estimates)
    measurement = Measurement(
        without_columns(table, [*text_columns, *scheme.columns]),
        [*map(in_row_order, found)],
        [each.probabilities for each in adapted.measured],
        estimates,
        doubts,
        Provenance(
            data_in_words(data, table, text_columns), model_in_words(result, bundles), command
        ),
        {n: each.refined for n, each in enumerate(adapted.measured) if each.refined},
    )
    return Adaptation(
        result,
        estimates,
        _with_predictions(table, adapted, found, not doubts),
        disagreements(found, table, text_columns),
        measurement,
        data,
    )


def _with_predictions(
    table: pa.Table, adapted: Adapted, labels: Sequence[Labels], is_random: bool
) -> pa.Table:
    by_variable = []
    for measured, each in zip(adapted.measured, labels, strict=True):
        variable, sample, probabilities = each.variable, each.answered, measured.best
        added = variable.prediction_columns(probabilities)
        if is_random and len(sample):
            added["labelled"] = np.bincount(sample.draws.rows, minlength=len(probabilities))
            corrected = corrected_outcomes(measured.probabilities, measured.refined, sample)
            added |= variable.corrected_columns(corrected)
        by_variable.append(added)
    columns = named_columns([each.variable for each in labels], by_variable)
    if adapted.read is not None:
        return with_columns(
            table, columns | {READ_COLUMN: np.bincount(adapted.read, None, len(table))}
        )
    # An earlier result's mark is renamed with its predictions, since it does not describe these.
    marked = with_columns(table, columns | {READ_COLUMN: np.zeros(len(table), bool)})
    return without_columns(marked, [READ_COLUMN])


def _adapted_bundle(model: Bundle, adapted: Adapted, estimates: dict[str, Any]) -> Bundle:
    facts, texts = None, adapted.texts
    if adapted.adapter is not None:
        records, metrics = records_of(estimates), estimates.get("metrics")
        accuracy = metrics and metrics.get("encoder", metrics["after"]).get("accuracy")
        facts = AdaptationFacts(
            adapted.method,
            estimates["rows"],
            max(each["labelled"] + each["train_labels"] for each in records.values()),
            accuracy and round(accuracy["estimate"], 4),
            folded=adapted.method == "finetune",
        )
    # Scores in a table are no texts, and leave nothing to record.
    sketches = (Sketch.of(keys_of_texts(texts)),) if texts is not None and len(texts) else ()
    return replace(
        model,
        instrument=adapted.instrument,
        adapter=adapted.adapter,
        adaptation=facts,
        adapted_on=sketches,
    )
