"""A smooth curve through noisy values, as a Gaussian process of unknown roughness."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Float, Int

_MOST_WAVES = 120
# How fast the amplitudes of waves fall with frequency: not at all, as in a random walk, and as in
# a cubic spline.
_DECAYS = (0.0, 1.0, 2.0)
# The curve's root mean square, in units of `scale`. Its prior is half a Cauchy curve.
_SIZES, _TYPICAL_SIZE = np.geomspace(0.004, 1.0, 12), 0.25


def smoothed(
    places: Int[np.ndarray, " points"],
    values: Float[np.ndarray, " points"],
    variances: Float[np.ndarray, " points"],
    scale: float,
    covariates: Float[np.ndarray, "points k"] | None = None,
) -> tuple[Float[np.ndarray, " points"], Float[np.ndarray, " points"]]:
    """The posterior mean and variance at each point. One with no value has an infinite variance.

    The curve is a line, plus any `covariates` times standard normal weights, plus waves. Kinds and
    sizes of waves are averaged over by their posterior, so the variance allows for not knowing
    them. `scale` is the standard deviation of one observation.
    """
    times = (places - places[0] + 0.5) / (np.ptp(places) + 1)
    frequencies = np.arange(1, min(np.ptp(places), _MOST_WAVES) + 1)
    fixed = scale * np.column_stack([np.full(len(times), 3.0), times - 0.5])
    fixed = fixed if covariates is None else np.hstack([fixed, covariates])
    basis = np.hstack([fixed, 2**0.5 * np.cos(np.pi * np.outer(times, frequencies))])

    shapes = frequencies ** -np.array(_DECAYS)[:, None]
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    waves = scale * (_SIZES[:, None, None] * shapes).reshape(-1, len(frequencies))
    spreads = np.hstack([np.ones((len(waves), fixed.shape[1])), waves])
    log_priors = np.repeat(np.log(_SIZES / (1 + (_SIZES / _TYPICAL_SIZE) ** 2)), len(_DECAYS))

    weighted = basis.T / variances
    centre = np.average(values, weights=1 / variances)
    precisions = spreads[:, :, None] * (weighted @ basis) * spreads[:, None] + np.eye(
        basis.shape[1]
    )
    covariances, pulls = np.linalg.inv(precisions), spreads * (weighted @ (values - centre))
    means = (covariances @ pulls[..., None])[..., 0]
    log_chances = log_priors + ((means * pulls).sum(1) - np.linalg.slogdet(precisions)[1]) / 2
    chances = np.exp(log_chances - log_chances.max())
    chances /= chances.sum()

    means *= spreads
    mean = chances @ means
    covariance = np.einsum("m,mi,mij,mj->ij", chances, spreads, covariances, spreads)
    covariance += (chances * (means - mean).T) @ (means - mean)
    return centre + basis @ mean, (basis @ covariance * basis).sum(1)
