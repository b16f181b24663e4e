"""The classification head of *Modular Domain Adaptation*, as a Flax module."""

from __future__ import annotations

from typing import NamedTuple

import jax
from flax import linen as nn

from moda_jax.models.linear import HeadKind
from moda_jax.shapes import Array, ArrayLike, Float, Int
from moda_jax.sparse import SparseMatrix
from moda_jax.transforms import CentredMatrix, dsbias, reverse_gradient


class HeadOutput(NamedTuple):
    """`weights` and `intercept` are the part of the head that carries to an unseen domain."""

    logits: Float[Array, "rows classes"]
    domain_logits: Float[Array, "rows domains"] | None
    weights: Float[Array, "features classes"]
    intercept: Float[Array, " classes"]


class Head(nn.Module):
    """Logits are `features @ W` plus a bias that depends on `kind`.

    - `intercept`: one learned vector (equation 1).
    - `dr`: deep residualisation, a small network on the one-hot domain (equation 2).
    - `gr`: gradient reversal. `W` is factored, and the factor that feeds a domain
      classifier is trained to defeat it, as is any network behind it (equations 3 and 4).
    - `dsbias`: the log of the domain's label `frequencies` (equation 5).

    Features may be dense, sparse, or the result of `dsnorm`.
    """

    num_classes: int
    num_domains: int
    kind: HeadKind = "dsbias"
    hidden: int = 64

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "rows features"] | SparseMatrix | CentredMatrix,
        domains: Int[Array, " rows"],
        frequencies: Float[Array, "domains classes"] | None = None,
        reversal: Float[ArrayLike, ""] = 1.0,
    ) -> HeadOutput:
        zeros, lecun = nn.initializers.zeros, nn.initializers.lecun_normal()
        domain_logits, is_dense = None, isinstance(features, jax.Array)
        if self.kind == "gr":
            shared = self.param("shared", zeros, (features.shape[1], self.hidden))
            weights = shared @ self.param("classifier", lecun, (self.hidden, self.num_classes))
            adversary = self.param("adversary", lecun, (self.hidden, self.num_domains))
            # Multiplying the factors first gives the same gradients with far fewer columns.
            opposed = reverse_gradient(features, reversal) if is_dense else features
            domain_logits = opposed @ (reverse_gradient(shared, reversal) @ adversary)
            domain_logits += self.param("domain_intercept", zeros, (self.num_domains,))
        else:
            weights = self.param("weights", zeros, (features.shape[1], self.num_classes))

        intercept = jax.numpy.zeros(self.num_classes)
        if self.kind in ("intercept", "gr"):
            intercept = self.param("intercept", zeros, (self.num_classes,))
        logits = features @ weights + intercept

        if self.kind == "dr":
            hidden = nn.tanh(nn.Dense(self.hidden)(jax.numpy.eye(self.num_domains)))
            logits += nn.Dense(self.num_classes, kernel_init=zeros)(hidden)[domains]
        elif self.kind == "dsbias":
            if frequencies is None:
                raise ValueError("A DSBias head needs each domain's label frequencies.")
            logits = dsbias(logits, frequencies, domains)
        return HeadOutput(logits, domain_logits, weights, intercept)
