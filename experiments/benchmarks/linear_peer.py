"""A grid of L1 logistic regressions in PyTorch, as one would write it for a GPU."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array

from experiments.benchmarks.encoder_peers import DEVICE

_MOST_STEPS, _STEPS_PER_CHECK = 3000, 10


def pytorch_lasso(
    features: csr_array, labels: np.ndarray, training: np.ndarray, l1: np.ndarray, precision: str
) -> Callable[[np.ndarray], int]:
    """A function that steps until each objective is under its goal, and says how many it took.

    It is FISTA on standardised columns, with all problems in one dense product. `training` is rows
    by problems.
    """
    dense = torch.as_tensor(features.toarray(), device=DEVICE)
    spreads = dense.std(0).clamp(1e-3)
    design = torch.cat([(dense - dense.mean(0)) / spreads, torch.ones_like(dense[:, :1])], 1)
    curvature = 0.5 * torch.svd_lowrank(design, 6, 6)[1][0] ** 2 / training.sum(0).min()
    design = design.to(getattr(torch, precision))
    truth = torch.nn.functional.one_hot(torch.tensor(labels, device=DEVICE).long())[:, None].float()
    shares = torch.as_tensor(training / training.sum(0), device=DEVICE).float()[..., None]
    scales = torch.cat([1 / spreads, spreads.new_zeros(1)])
    penalties = torch.outer(scales, torch.as_tensor(l1, device=DEVICE).float())[..., None]

    def times(matrix: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return (matrix @ values.flatten(1).to(matrix.dtype)).float().unflatten(1, values.shape[1:])

    def fit(goals: np.ndarray) -> int:
        weights = ahead = torch.zeros(len(scales), len(l1), truth.shape[-1], device=DEVICE)
        for step in range(1, _MOST_STEPS + 1):
            errors = shares * (times(design, ahead).softmax(-1) - truth)
            moved = ahead - times(design.T, errors) / curvature
            new = moved - moved.clamp(-penalties / curvature, penalties / curvature)
            weights, ahead = new, new + (step - 1) / (step + 2) * (new - weights)
            if step % _STEPS_PER_CHECK == 0:
                losses = -(shares * truth * times(design, weights).log_softmax(-1)).sum((0, 2))
                objectives = losses + (penalties * weights.abs()).sum((0, 2))
                if (objectives.cpu().numpy() <= goals).all():
                    return step
        print(f"PyTorch stopped short of its goals after {_MOST_STEPS:,} steps.")
        return _MOST_STEPS

    return fit
