"""`adapt`: fit a model to a table, score every row, and estimate accuracy and class shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.adapting.adaptation import METHODS, Adapted, adapt_instrument
from moda_jax.adapting.checks.randomness import evidence_of_selection
from moda_jax.adapting.checks.seen import refuse_seen_scores, refuse_seen_texts
from moda_jax.adapting.outside_scores import Remarks, bundle_of_predictions, bundle_of_probabilities
from moda_jax.adapting.train_labels import read_train_labels, train_label_cells
from moda_jax.arrow import is_text, take_rows
from moda_jax.bundle import AdaptationFacts, Bundle
from moda_jax.errors import ModaError, check_choice, check_level, check_seed
from moda_jax.estimands.estimates import Estimates, Settings, estimate
from moda_jax.estimands.shares import corrected_outcomes
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import Names, split_names, with_columns, without_columns
from moda_jax.io.tables.frames import Data, as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.report.estimates import of_estimates
from moda_jax.report.notebook import as_html
from moda_jax.report.sentences import headline
from moda_jax.shapes import UInt64
from moda_jax.study.label_cells import aligned
from moda_jax.study.labels import Labels
from moda_jax.study.matching import keys_of_texts
from moda_jax.study.names import ClassNames, grouped_by
from moda_jax.study.prior import read_prior
from moda_jax.study.sheets import is_sample
from moda_jax.study.sketch import Sketch
from moda_jax.study.sources import read_answers
from moda_jax.workflows.load import BundleLike, load

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Adaptation:
    """The adapted `bundle`, the `estimates` as in `estimates.json`, and the `predictions`."""

    bundle: Bundle
    estimates: dict[str, Any]
    table: pa.Table
    _source: Data

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`table` as a data frame: every row, with the columns of `predictions.csv`."""
        return as_frame(self.table, self._source)

    def __repr__(self) -> str:
        return f"<Adaptation: {headline(self.estimates)}>"

    def _repr_html_(self) -> str:
        return as_html("Adaptation", *of_estimates(self.estimates))


def adapt(
    bundle: BundleLike | None,
    data: Data,
    labels: Any = None,
    *,
    train_labels: Data = None,
    id_column: str | None = None,
    probability_column: str | None = None,
    assume_random: bool = False,
    method: str = "auto",
    prior: str | Mapping[str, float] | None = None,
    by: Names | None = None,
    level: float = 0.95,
    classes: ClassNames = None,
    score_columns: Names | None = None,
    prediction_column: str | None = None,
    rebuild_vectors: bool = False,
    exclude_terms: PathLike | Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: str = "label",
    seed: int = 0,
) -> Adaptation:
    """Adapt a model to the whole of a table, of which a random sample is labelled.

    Args:
        data: A table or its path, or just the texts.
        bundle: A bundle or lexicon, or `None` with `score_columns` or `prediction_column`.
            Adapting always starts from the producer's model, not from an earlier adaptation.
        labels: A filled-in sample, a list of them (one per coder), or one label per row with
            `None` for the unlabelled. By default, the filled cells of the label column.
        train_labels: A table of labelled rows that were not drawn at random. They adapt the
            model and enter no estimate.
        id_column: A column of ids, by which any table of ids and labels can be `labels`.
        probability_column: Each labelled row's chance of being drawn, if the chances differed.
        assume_random: Vouches for labels that do not look like a random sample. Without it, they
            adapt the model, and give no interval.
        method: `"bias"` is the paper's and trains nothing, `"refit"` also reweighs features,
            `"auto"` blends refits with the unadapted model, and `"finetune"` trains a
            network's layers.
        prior: Class shares known from elsewhere, as `{"a": 0.7}` or `"a:0.7,b:0.3"`.
        by: Columns whose groups get shares of their own.
        level: The confidence level of every interval.
        rebuild_vectors: Whether to learn a model's domain vectors again from this table.
        exclude_terms: Words and phrases that the adapted bundle must not gain.
        score_columns, prediction_column: Another model's probabilities, or its predicted labels.
        classes: New names for the model's classes, as for `load`.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column: The column of labels.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> result = adapt("bundle", "target.csv", "labels.csv")
    >>> sorted(result.estimates["shares"]["positive"])[:3]
    ['estimate', 'high', 'low']
    """
    check_choice("method", method, METHODS)
    check_level(level)
    check_seed(seed)
    text_columns, score_columns = split_names(text_column), split_names(score_columns)
    if (bundle is not None) + bool(score_columns) + bool(prediction_column) != 1:
        raise ModaError("Give exactly one of --bundle, --score_columns and --prediction_column.")
    excluded_terms = read_terms(exclude_terms)

    model = None if bundle is None else load(bundle, classes=classes)
    if METHODS[method].trains_layers and not (model and model.instrument.has_layers):
        raise ModaError("This model has no layers to fine-tune. Use --method=refit or auto.")
    if model and model.adaptation and model.adaptation.folded:
        raise ModaError(
            "This model's weights were fitted to a consumer's labels, by fine-tuning or before an "
            "export, and those labels would flatter it. Adapt the producer's bundle."
        )
    needed = (
        model.instrument.columns(text_columns)
        if model
        else score_columns or [prediction_column or ""]
    )
    wanted = [*needed, label_column, *split_names(by), id_column, probability_column]
    table = read_table(as_file(data, sheet, encoding), wanted)
    train_labels = as_file(train_labels, encoding=encoding)
    if not len(table):
        raise ModaError("The table has no rows.")
    if is_sample(table):
        raise ModaError("This is a sample. Give it as --labels, and the whole table as --data.")
    groups = grouped_by(table, split_names(by)) if by else None
    columns = (text_columns, label_column, id_column, probability_column)
    answers, remarks = (
        read_answers(aligned(labels, data), table, *columns, encoding),
        Remarks([], []),
    )
    if model is None and prediction_column:
        cells = [*answers.cells, *train_label_cells(train_labels, label_column)]
        model, remarks = bundle_of_predictions(table, prediction_column, classes, cells)
    elif model is None:
        model = bundle_of_probabilities(score_columns, classes, answers.cells)

    found = answers.labels(model.variable, seed)
    sampled = model.instrument.inputs(take_rows(table, found.answered.draws.rows), text_columns)
    if is_text(sampled):
        refuse_seen_texts(model.trained_on, sampled)
    chosen = read_train_labels(
        train_labels, model.instrument, table, found, text_columns, label_column
    )
    shares = None if prior is None else read_prior(prior, model.classes)
    adapted = adapt_instrument(
        model.instrument,
        table,
        text_columns,
        found,
        chosen,
        method=method,
        prior=shares,
        excluded_terms=excluded_terms,
        rebuild_vectors=rebuild_vectors,
        seed=seed,
    )
    doubts = []
    if len(found) and answers.plan is None and not assume_random:
        unlabelled = without_columns(table, [label_column])
        doubts = evidence_of_selection(
            answers, found.draws, adapted, unlabelled, text_columns, groups and groups[1], seed
        )
    if len(found) and not doubts:
        refuse_seen_scores(model, adapted, table, found.draws)

    settings = Settings(
        by=split_names(by),
        prior=None if shares is None else dict(zip(model.classes, shares.tolist(), strict=True)),
        sample_plan=answers.plan,
        probability_column=probability_column,
        assume_random=assume_random,
    )
    estimates = estimate(
        adapted,
        found,
        groups,
        doubts=doubts,
        train_labels=len(chosen.values),
        level=level,
        seed=seed,
        settings=settings,
    )
    estimates.warnings.extend(remarks.warnings)
    estimates.notes.extend(remarks.notes)
    return Adaptation(
        _adapted_bundle(
            model, adapted, estimates, np.append(_keys_of(sampled), _keys_of(chosen.inputs))
        ),
        msgspec.to_builtins(estimates),
        with_columns(
            table, _added_columns(adapted.probabilities, found.answered, estimates.corrected)
        ),
        data,
    )


def _added_columns(
    probabilities: np.ndarray, sample: Labels, is_corrected: bool
) -> dict[str, object]:
    added = sample.variable.prediction_columns(probabilities)
    if is_corrected:
        added["labelled"] = np.bincount(sample.draws.rows, minlength=len(probabilities))
        corrected = corrected_outcomes(probabilities, sample)
        added |= {f"corrected_{n}": corrected[:, k] for k, n in enumerate(sample.variable.classes)}
    return added


def _adapted_bundle(
    model: Bundle, adapted: Adapted, estimates: Estimates, keys: UInt64[np.ndarray, " labelled"]
) -> Bundle:
    facts = None
    if adapted.adapter is not None:
        facts = AdaptationFacts(
            adapted.method,
            estimates.rows,
            estimates.labelled + estimates.train_labels,
            round(estimates.accuracy.estimate, 4) if estimates.accuracy else None,
            folded=METHODS[adapted.method].trains_layers,
        )
    return replace(
        model,
        instrument=adapted.instrument,
        adapter=adapted.adapter,
        adaptation=facts,
        adapted_on=(Sketch.of(keys),) if len(keys) else (),
    )


def _keys_of(inputs: pa.Array) -> UInt64[np.ndarray, " texts"]:
    """Scores in a table are no texts, and leave nothing to record."""
    return keys_of_texts(inputs) if len(inputs) and is_text(inputs) else np.zeros(0, np.uint64)
