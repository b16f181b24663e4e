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
from moda_jax.adapting.outside_scores import bundle_of_predictions, bundle_of_probabilities
from moda_jax.adapting.train_labels import read_train_labels
from moda_jax.bundle import AdaptationFacts, Bundle
from moda_jax.errors import ModaError, check_choice, check_level, check_seed
from moda_jax.estimands.estimates import Estimates, Settings, estimate
from moda_jax.estimands.shares import corrected_outcomes
from moda_jax.io.outputs import PathLike
from moda_jax.io.tables.columns import Names, split_names, with_columns
from moda_jax.io.tables.frames import Data, aligned, as_frame, cells_of
from moda_jax.io.tables.reading import is_table, read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.report.estimates import of_estimates
from moda_jax.report.notebook import as_html
from moda_jax.report.sentences import headline
from moda_jax.study.labels import Answers, Labels
from moda_jax.study.names import ClassNames, grouped_by
from moda_jax.study.prior import read_prior
from moda_jax.study.sheets import is_sample, read_samples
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
    method: str = "auto",
    prior: str | Mapping[str, float] | None = None,
    by: Names | None = None,
    level: float = 0.95,
    classes: ClassNames = None,
    score_columns: Names | None = None,
    prediction_column: str | None = None,
    rebuild_vectors: bool = False,
    exclude_terms: PathLike | Sequence[str] = (),
    text_column: Names = "text",
    label_column: str = "label",
    seed: int = 0,
) -> Adaptation:
    """Adapt a model to the whole of a table, of which a random sample is labelled.

    Args:
        bundle: A bundle or lexicon, or `None` with `score_columns` or `prediction_column`.
            Adapting always starts from the producer's model, not from an earlier adaptation.
        labels: A filled-in sample, a list of them (one per coder), or one label per row with
            `None` for the unlabelled. By default, the filled cells of the label column.
        train_labels: A table of labelled rows that were not drawn at random. They adapt the
            model and enter no estimate.
        method: `"bias"` is the paper's and trains nothing, `"refit"` also reweighs features,
            `"auto"` blends refits with the unadapted model, and `"finetune"` trains a
            network's layers.
        prior: Class shares known from elsewhere, as `{"a": 0.7}` or `"a:0.7,b:0.3"`.
        by: Columns whose groups get shares of their own.
        level: The confidence level of every interval.
        rebuild_vectors: Whether to learn a model's domain vectors again from this table.
        exclude_terms: Words and phrases that the adapted bundle must not gain.
    """
    check_choice("method", method, METHODS)
    check_level(level)
    check_seed(seed)
    text_columns, score_columns = split_names(text_column), split_names(score_columns)
    if (bundle is not None) + bool(score_columns) + bool(prediction_column) != 1:
        raise ModaError("Give exactly one of --bundle, --score_columns and --prediction_column.")
    excluded_terms = read_terms(exclude_terms)

    model = None if bundle is None else load(bundle, classes=classes)
    if METHODS[method].trains_layers and not (model and hasattr(model.instrument, "changed")):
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
    table = read_table(data, [*needed, label_column, *split_names(by)])
    if not len(table):
        raise ModaError("The table has no rows.")
    if is_sample(table):
        raise ModaError("This is a sample. Give it as --labels, and the whole table as --data.")
    answers = _answers(table, aligned(labels, data), text_columns, label_column)
    doubts = []
    if model is None and prediction_column:
        model, doubts = bundle_of_predictions(table, prediction_column, classes, answers.cells)
    elif model is None:
        model = bundle_of_probabilities(score_columns, classes, answers.cells)

    found = answers.labels(model.variable, seed)
    chosen = read_train_labels(
        train_labels, model.instrument, table, found, text_columns, label_column
    )
    groups = grouped_by(table, split_names(by)) if by else None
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
    settings = Settings(
        by=split_names(by),
        prior=None if shares is None else dict(zip(model.classes, shares.tolist(), strict=True)),
        sample_plan=answers.plan,
    )
    estimates = estimate(
        adapted,
        found,
        groups,
        train_labels=len(chosen.values),
        level=level,
        seed=seed,
        settings=settings,
    )
    estimates.warnings.extend(doubts)
    return Adaptation(
        _adapted_bundle(model, adapted, estimates),
        msgspec.to_builtins(estimates),
        with_columns(table, _added_columns(adapted.probabilities, found.answered)),
        data,
    )


def _added_columns(probabilities: np.ndarray, sample: Labels) -> dict[str, object]:
    added = sample.variable.prediction_columns(probabilities)
    if len(sample):
        added["labelled"] = np.bincount(sample.draws.rows, minlength=len(probabilities))
        corrected = corrected_outcomes(probabilities, sample)
        added |= {f"corrected_{n}": corrected[:, k] for k, n in enumerate(sample.variable.classes)}
    return added


def _adapted_bundle(model: Bundle, adapted: Adapted, estimates: Estimates) -> Bundle:
    facts = None
    if adapted.adapter is not None:
        facts = AdaptationFacts(
            adapted.method,
            estimates.rows,
            estimates.labelled + estimates.train_labels,
            round(estimates.accuracy.estimate, 4) if estimates.accuracy else None,
            folded=METHODS[adapted.method].trains_layers,
        )
    return replace(model, instrument=adapted.instrument, adapter=adapted.adapter, adaptation=facts)


def _answers(
    table: pa.Table, labels: Any, text_columns: Sequence[str], label_column: str
) -> Answers:
    """From filled-in samples, or else from a cell for each row."""
    if isinstance(labels, str) or is_table(labels):
        labels = [labels]
    elif not (isinstance(labels, list | tuple) and labels and all(map(is_table, labels))):
        optional = label_column == "label"
        return Answers.in_column(
            cells_of(table, labels, label_column, "label_column", optional=optional)
        )
    return read_samples(labels, table, text_columns, label_column).answers(label_column)
