"""`adapt`: fit a model to a table, score every row, and estimate accuracy and class shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.adapting.adaptation import METHODS, adapt_instrument
from moda_jax.adapting.outside_scores import bundle_of_predictions, bundle_of_probabilities
from moda_jax.adapting.train_labels import read_train_labels
from moda_jax.bundle import AdaptationFacts, Bundle
from moda_jax.errors import ModaError, check_choice, check_level, check_seed
from moda_jax.estimands.estimates import Settings, estimate
from moda_jax.estimands.shares import corrected_outcomes
from moda_jax.io.outputs import PathLike
from moda_jax.io.tables.columns import Names, split_names, with_columns
from moda_jax.io.tables.frames import Data, aligned, as_frame, cells_of
from moda_jax.io.tables.reading import is_table, read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.study.labels import Labelling
from moda_jax.study.names import ClassNames, grouped_by
from moda_jax.study.prior import read_prior
from moda_jax.study.sheets import Returned, is_sample, read_samples
from moda_jax.workflows.load import BundleLike, load
from moda_jax.workflows.predict import prediction_columns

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
        from moda_jax.report.summary import headline

        return f"<Adaptation: {headline(self.estimates)}>"

    def _repr_html_(self) -> str:
        from moda_jax.report.notebook import estimates_html

        return estimates_html(self.estimates)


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
    if method == "finetune" and not (model and hasattr(model.instrument, "changed")):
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
    found = _find_labels(table, aligned(labels, data), text_columns, label_column)
    doubts = []
    if model is None:
        cells = found.labels if isinstance(found, Returned) else [found]
        if prediction_column:
            model, doubts = bundle_of_predictions(table, prediction_column, classes, cells)
        else:
            model = bundle_of_probabilities(score_columns, classes, cells)

    if isinstance(found, Returned):
        labelling = Labelling.from_samples(found, model.classes, seed)
    else:
        labelling = Labelling.from_column(found, model.classes)
    sample = labelling.answered
    extra = read_train_labels(train_labels, model, table, labelling, text_columns, label_column)
    groups = grouped_by(table, split_names(by)) if by else None

    shares = None if prior is None else read_prior(prior, model.classes)
    adapted = adapt_instrument(
        model.instrument,
        table,
        text_columns,
        labelling,
        extra,
        method=method,
        prior=shares,
        excluded_terms=excluded_terms,
        rebuild_vectors=rebuild_vectors,
        seed=seed,
    )
    settings = Settings(
        by=split_names(by),
        prior=None if shares is None else dict(zip(model.classes, shares.tolist(), strict=True)),
        sample_plan=str(found.plan) if isinstance(found, Returned) else None,
    )
    estimates = estimate(
        adapted,
        labelling,
        model.classes,
        groups,
        train_labels=len(extra.labels),
        level=level,
        seed=seed,
        settings=settings,
    )
    estimates.warnings.extend(doubts)

    added = prediction_columns(adapted.probabilities, model)
    if len(sample.drawn):
        added["labelled"] = np.bincount(sample.drawn, minlength=len(table))
        corrected = corrected_outcomes(adapted.probabilities, sample)
        added |= {f"corrected_{name}": corrected[:, k] for k, name in enumerate(model.classes)}
    accuracy = round(estimates.accuracy.estimate, 4) if estimates.accuracy else None
    facts = AdaptationFacts(
        adapted.method,
        len(table),
        len(sample.drawn) + len(extra.labels),
        accuracy,
        method == "finetune",
    )
    model = replace(
        model,
        instrument=adapted.instrument,
        adapter=adapted.adapter,
        adaptation=None if adapted.adapter is None else facts,
    )
    return Adaptation(model, msgspec.to_builtins(estimates), with_columns(table, added), data)


def _find_labels(
    table: pa.Table, labels: Any, text_columns: Sequence[str], label_column: str
) -> Returned | pa.Array:
    """Filled-in samples, or else a cell per row."""
    if isinstance(labels, str) or is_table(labels):
        labels = [labels]
    elif not (isinstance(labels, list | tuple) and labels and all(map(is_table, labels))):
        return cells_of(
            table, labels, label_column, "label_column", optional=label_column == "label"
        )
    return read_samples(labels, table, text_columns, label_column)
