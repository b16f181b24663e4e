"""The classification head of *Modular Domain Adaptation*, as a Flax module."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
from flax import linen as nn

from moda_jax.arrays import exact_products, rows_at
from moda_jax.models.linear import HeadKind
from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int
from moda_jax.sparse import SparseMatrix
from moda_jax.transforms import CentredMatrix, domain_means, dsbias, dsnorm, reverse_gradient


class HeadOutput(NamedTuple):
    """What a head computes. Only `weights` and `intercept` carry to an unseen domain.

    Attributes:
        logits: Of the classes, with whatever the head knows of each row's domain.
        domain_logits: An adversary's, which is trained to tell the domains apart, or `None`.
        weights: The linear classifier that the head reduces to.
        intercept: That classifier's.

    >>> HeadOutput(jnp.zeros((5, 2)), None, jnp.zeros((3, 2)), jnp.zeros(2)).weights.shape
    (3, 2)
    """

    logits: Float[Array, "rows classes"]
    domain_logits: Float[Array, "rows domains"] | None
    weights: Float[Array, "features classes"]
    intercept: Float[Array, " classes"]


class Rows(NamedTuple):
    """The rows of one training step.

    Attributes:
        features: An array or, for the linear model, a sparse matrix. Both offer `@` and `shape`.
        labels: Each row's class, or -1 where its weight is 0.
        domains: Each row's domain.
        weights: Each row's share of the loss. They sum to about 1. A row of weight 0 is padding
            or is held out, and must not count.

    >>> Rows(jnp.ones((2, 3)), jnp.array([1, -1]), jnp.zeros(2, int), jnp.array([1.0, 0.0])).labels
    Array([ 1, -1], dtype=int32)
    """

    features: Any
    labels: Int[Array, " rows"]
    domains: Int[Array, " rows"]
    weights: Float[Array, " rows"]


class Head(nn.Module):
    """A classifier whose logits are `features @ W` plus a bias that depends on `kind`.

    - `intercept`: one learned vector (equation 1).
    - `dr`: deep residualisation, a small network on the one-hot domain (equation 2).
    - `gr`: gradient reversal. `W` is factored, and the factor that feeds a domain
      classifier is trained to defeat it, as is any network behind it (equations 3 and 4).
    - `dsbias`: the log of the domain's label frequencies (equation 5).

    For a technique of your own, subclass it and override `transformed`, `extra_loss` or `__call__`.

    Args:
        num_classes: The number of classes.
        num_domains: The number of training domains.
        kind: One of the four above.
        hidden: The width of DR's network, of GR's shared factor, and of its adversary.
        deep_adversary: Whether GR's adversary has a hidden layer, as in equation 4, or is linear.

    >>> features, domains = jnp.ones((5, 3)), jnp.arange(5) % 2
    >>> Head(4, 2, "dr").init_with_output(jax.random.key(0), features, domains)[0].logits.shape
    (5, 4)
    """

    num_classes: int
    num_domains: int
    kind: HeadKind = "dsbias"
    hidden: int = 64
    deep_adversary: bool = False

    def __init_subclass__(cls, **options: Any) -> None:
        # A dataclass would pass over the value, and keep its parent's default.
        if bare := {*vars(cls)} & {*cls.__dataclass_fields__} - {*inspect.get_annotations(cls)}:
            name = bare.pop()
            raise TypeError(f"{cls.__name__}.{name} needs a type, as in `kind: str = 'dr'`.")
        super().__init_subclass__(**options)

    def __post_init__(self) -> None:
        if self.kind not in get_args(HeadKind):
            raise ValueError(
                f"`kind` cannot be {self.kind!r}. Choose {get_args(HeadKind)}, or subclass `Head`."
            )
        super().__post_init__()

    @nn.compact
    @exact_products()
    def __call__(
        self,
        features: Float[Array, "rows features"] | SparseMatrix | CentredMatrix,
        domains: Int[Array, " rows"],
        frequencies: Float[Array, "domains classes"] | None = None,
        reversal: Float[ArrayLike, ""] = 1.0,
    ) -> HeadOutput:
        """The logits, and the linear classifier behind them.

        Args:
            features: Dense, sparse, or the result of `dsnorm`.
            domains: Each row's domain. Under DR and DSBias, an unseen one gives NaN.
            frequencies: Each domain's label frequencies, which DSBias needs.
            reversal: The strength of GR's reversed gradient.
        """
        zeros, lecun = nn.initializers.zeros, nn.initializers.lecun_normal()
        domain_logits = None
        if self.kind == "gr":
            shared = self.param("shared", zeros, (features.shape[1], self.hidden))
            weights = shared @ self.param("classifier", lecun, (self.hidden, self.num_classes))
            domain_logits = self._adversary(features, shared, reversal)
        else:
            weights = self.param("weights", zeros, (features.shape[1], self.num_classes))

        intercept = jnp.zeros(self.num_classes, weights.dtype)
        if self.kind in ("intercept", "gr"):
            intercept = self.param("intercept", zeros, (self.num_classes,))
        logits = features @ weights + intercept

        if self.kind == "dr":
            hidden = nn.tanh(nn.Dense(self.hidden)(jnp.eye(self.num_domains, dtype=weights.dtype)))
            logits += rows_at(nn.Dense(self.num_classes, kernel_init=zeros)(hidden), domains)
        elif self.kind == "dsbias":
            if frequencies is None:
                raise ValueError("A DSBias head needs each domain's label frequencies.")
            logits = dsbias(logits, frequencies, domains)
        return HeadOutput(logits, domain_logits, weights, intercept)

    def transformed(self, rows: Rows) -> Any:
        """The features that the head is trained on. Scoring later uses them untransformed.

        Args:
            rows: The step's rows.
        """
        return rows.features

    def extra_loss(self, rows: Rows, output: HeadOutput) -> Float[ArrayLike, ""]:
        """A term to add to the mean cross-entropy. Its gradient reaches a network's layers too.

        Args:
            rows: The step's rows, with `transformed` features.
            output: What the head made of them.
        """
        return 0.0

    @exact_products()
    def training_step(
        self, rows: Rows, frequencies: Float[Array, "domains classes"], reversal: ArrayLike = 1.0
    ) -> tuple[HeadOutput, Float[ArrayLike, ""]]:
        """What a trainer calls: the output on the transformed rows, and the extra loss.

        Args:
            rows: The step's rows.
            frequencies, reversal: As for `__call__`.
        """
        rows = rows._replace(labels=jnp.where(rows.weights > 0, rows.labels, -1))
        rows = rows._replace(features=self.transformed(rows))
        output = self(rows.features, rows.domains, frequencies, reversal)
        return output, self.extra_loss(rows, output)

    def _adversary(
        self, features: Any, shared: Float[Array, "features hidden"], reversal: ArrayLike
    ) -> Float[Array, "rows domains"]:
        lecun = nn.initializers.lecun_normal()
        last = self.param("adversary", lecun, (self.hidden, self.num_domains))
        intercept = self.param("domain_intercept", nn.initializers.zeros, (self.num_domains,))
        if self.deep_adversary:
            opposed = reverse_gradient(features @ shared, reversal)
            return (
                nn.tanh(nn.Dense(self.hidden, name="adversary_layer")(opposed)) @ last + intercept
            )
        # Multiplying the factors first gives the same gradients with far fewer columns.
        if isinstance(features, jax.Array):
            features = reverse_gradient(features, reversal)
        return features @ (reverse_gradient(shared, reversal) @ last) + intercept


@exact_products()
def reduced_logits(
    kind: HeadKind, output: HeadOutput, features: Any, domains: Array, frequencies: Array
) -> Float[Array, "rows classes"]:
    """The logits of the linear classifier that a head reduces to, as a bundle gives them."""
    logits = features @ output.weights + output.intercept
    return dsbias(logits, frequencies, domains) if kind == "dsbias" else logits


def is_reducible(
    kind: HeadKind, output: HeadOutput, features: Any, domains: Array, frequencies: Array
) -> Bool[Array, ""]:
    """Whether those are the head's own logits, but for the constant that DR adds in each domain."""
    gaps = output.logits - reduced_logits(kind, output, features, domains, frequencies)
    if kind == "dr":
        gaps = dsnorm(gaps, domain_means(gaps, domains, len(frequencies)), domains)
    return abs(gaps).max() <= 0.02 * (1 + abs(output.logits).max())
