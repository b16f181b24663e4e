"""Moda as a scikit-learn estimator. No other module imports scikit-learn."""

# ruff: noqa: N803 - scikit-learn calls the data `X`.

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.io.files import PathLike
from moda_jax.io.tables.cells import strings
from moda_jax.io.tables.columns import Names
from moda_jax.io.tables.frames import Data
from moda_jax.shapes import Float
from moda_jax.study.names import BLANK, typed_classes
from moda_jax.workflows.adapt import adapt
from moda_jax.workflows.load import BundleLike, load
from moda_jax.workflows.predict import predict_batches
from moda_jax.workflows.train import train

_TRAINING_OPTIONS = (
    *("model", "recipe", "head", "dsnorm", "base", "vectors", "epochs", "fusion"),
    *("batch_size", "learning_rate", "reversal", "adversary", "sentence_width"),
)


class ModaClassifier(ClassifierMixin, BaseEstimator):
    """A text classifier that `fit` trains on some domains and `adapt` takes to another.

    Args:
        model, recipe, head, dsnorm, base, vectors, epochs, fusion, batch_size, learning_rate,
            reversal, adversary, sentence_width: As for `moda_jax.train`. `None` takes its default.
        bundle: A ready model or its path. `fit` then adapts it, and trains nothing.
        method: As for `moda_jax.adapt`.
        text_column: The columns of texts, if `X` is a table.

    Attributes:
        classes_: The sorted labels, in the order of `predict_proba`'s columns.
        bundle_: The model, which `moda_jax.save` writes.
        estimates_: The last adaptation's estimates, or `None` if there was none.
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        recipe: str | None = None,
        head: Any = None,
        dsnorm: bool | None = None,
        base: PathLike | None = None,
        vectors: PathLike | None = None,
        epochs: int | None = None,
        fusion: Any = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        reversal: Any = None,
        adversary: str | None = None,
        sentence_width: int | None = None,
        bundle: BundleLike | None = None,
        method: str = "auto",
        text_column: Names = "text",
        seed: int = 0,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.head = head
        self.dsnorm = dsnorm
        self.base = base
        self.vectors = vectors
        self.epochs = epochs
        self.fusion = fusion
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.reversal = reversal
        self.adversary = adversary
        self.sentence_width = sentence_width
        self.bundle = bundle
        self.method = method
        self.text_column = text_column
        self.seed = seed

    def fit(self, X: Data, y: Any, domains: Any = None) -> Self:
        """Train on labelled texts or, with a ready `bundle`, adapt it to them as one domain."""
        labels = _by_position(y)
        options = {name: getattr(self, name) for name in _TRAINING_OPTIONS}
        options = {name: value for name, value in options.items() if value is not None}
        if self.bundle is None:
            domains = _by_position(domains)
            options |= {"text_column": self.text_column, "seed": self.seed}
            return self._start_from(train(_texts(X), labels, domains, **options), labels)
        if unused := [*options, *["domains"] * (domains is not None)]:
            raise ModaError(f"A ready bundle is not trained again. Drop it, or {listed(unused)}.")
        return self._start_from(load(self.bundle), labels).adapt(X, labels)

    def adapt(
        self,
        X: Data,
        y: Any = None,
        *,
        prior: str | Mapping[Any, float] | None = None,
        assume_random: bool = False,
    ) -> Self:
        """Adapt to all the texts of a new domain. `y` is `None` or NaN for an unlabelled one.

        Each call starts again from the trained model.
        """
        if self.bundle is not None and not hasattr(self, "bundle_"):
            self._start_from(load(self.bundle), _by_position(y))
        check_is_fitted(self)
        result = adapt(
            self.bundle_,
            _texts(X),
            _by_position(y),
            method=self.method,
            prior=prior,
            assume_random=assume_random,
            text_column=self.text_column,
            seed=self.seed,
        )
        labels = _by_position(y)
        if labels is not None and not pd.Series(labels).dropna().isin(self.classes_).all():
            self._start_from(result.bundle, labels)  # They are spelled another way.
        self.bundle_, self.estimates_ = result.bundle, result.estimates
        return self

    def predict_proba(self, X: Data) -> Float[np.ndarray, "rows classes"]:
        check_is_fitted(self)
        batches = predict_batches(self.bundle_, _texts(X), text_column=self.text_column)
        names = [f"p_{self.bundle_.classes[number]}" for number in self._class_numbers]
        parts = [np.column_stack([batch[name] for name in names]) for batch in batches]
        probabilities = np.concatenate(parts, dtype=float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Data) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _start_from(self, bundle: Bundle, labels: np.ndarray | None) -> Self:
        """scikit-learn's metrics want the caller's own labels, in sorted order."""
        classes = _labels_of_classes(bundle, () if labels is None else labels)
        self._class_numbers = np.argsort(classes)
        self.classes_ = classes[self._class_numbers]
        self.bundle_: Bundle = bundle
        self.estimates_: dict[str, Any] | None = None
        return self


def _labels_of_classes(bundle: Bundle, labels: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Each class as the labels spell it, or as the bundle does if they lack one."""
    distinct = pd.Series(labels).dropna().drop_duplicates().tolist()
    numbers = bundle.variable.parse(strings(distinct))
    known = [pair for pair in zip(numbers.tolist(), distinct, strict=True) if pair[0] != BLANK]
    label_of = dict(known)
    if twins := [(label, label_of[number]) for number, label in known if label_of[number] != label]:
        raise ModaError(f"The labels {listed(twins[0])} are one class to Moda. Spell them alike.")
    if len(label_of) < len(bundle.classes):
        return np.array(typed_classes(bundle.classes, bundle.variable.label_type).to_pylist())
    return np.array([label_of[number] for number in range(len(label_of))])


def _texts(X: Data) -> Data:
    """A `ColumnTransformer` gives texts as an array of one column."""
    return X[:, 0] if isinstance(X, np.ndarray) and X.shape[1:] == (1,) else X


def _by_position(values: Any) -> np.ndarray | None:
    """scikit-learn pairs rows by position, where Moda's verbs go by a pandas index."""
    return None if values is None else _texts(np.asarray(values, dtype=object))
