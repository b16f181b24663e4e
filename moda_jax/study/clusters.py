"""Samples of whole documents, speakers or other clusters of rows."""

from __future__ import annotations

import numpy as np

from moda_jax.errors import ModaError, warn
from moda_jax.shapes import Bool, Int
from moda_jax.stats.design import cluster_order
from moda_jax.stats.projections import is_nested
from moda_jax.study.draws import Draws

# Each fold of cross-fitting needs one, and fewer say next to nothing of their own spread.
FEWEST_CLUSTERS = 10
# Whole clusters may have gaps where rows were skipped, but not this many.
_MOST_GAPS = 0.2


def drawn_clusters(
    strata: Int[np.ndarray, " table"],
    clusters: Int[np.ndarray, " table"],
    seed: int,
    rows: int,
    earlier: Int[np.ndarray, " n"] | None,
) -> Int[np.ndarray, " drawn"]:
    """The rows of random clusters, as many as it takes to reach a number of `rows`."""
    count = clusters.max() + 1
    if not is_nested(clusters, strata):
        raise ModaError("A cluster lies in several groups of --by. Drop --by or --cluster.")
    fewest = max(FEWEST_CLUSTERS, 2 * (strata.max() + 1))
    if count <= fewest:
        raise ModaError(
            f"There are {count:,} clusters, and a sample needs {fewest} or more. Drop --cluster "
            "to draw single rows. `moda estimate --cluster` still clusters a regression's errors."
        )
    order = cluster_order(strata, clusters, seed)
    ends = np.append(np.flatnonzero(np.diff(clusters[order])) + 1, len(order))
    if earlier is not None:
        order = np.concatenate([earlier, order[~np.isin(order, earlier)]])
    enough = min(int(np.searchsorted(ends, rows)), count - 1)
    if enough < fewest - 1:
        warn(
            f"Intervals need {fewest} clusters, which hold {ends[fewest - 1]:,} rows. Single rows, "
            "drawn without --cluster, give narrower intervals for the same work."
        )
    return order[: ends[max(enough, fewest - 1)]]


def finished_clusters(offered: Draws, reached: Bool[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Of the rows that a coder has `reached`, those whose whole cluster is among them.

    A cluster's first rows are no random part of it.
    """
    if offered.clusters is None:
        return reached
    own = offered.clusters[offered.rows]
    finished = reached & (np.bincount(own, reached)[own] == np.bincount(offered.clusters)[own])
    if unused := int(reached.sum() - finished.sum()):
        warn(f"The labels stop inside a cluster. Finish it for its {unused:,} rows to be used.")
    return finished


def rows_of_whole_clusters(
    clusters: Int[np.ndarray, " table"], labelled: Int[np.ndarray, " n"]
) -> Int[np.ndarray, " drawn"]:
    """The rows that were drawn, if somebody else drew the clusters that hold these labels."""
    drawn = np.flatnonzero(np.isin(clusters, clusters[labelled]))
    if len(labelled) < (1 - _MOST_GAPS) * len(drawn):
        raise ModaError(
            f"--cluster says that whole clusters were labelled, but the {len(labelled):,} labels "
            f"lie in clusters of {len(drawn):,} rows. If single rows were drawn, drop it here: "
            "`moda estimate --cluster` clusters a regression's errors. If rows were drawn within "
            "clusters, give their chances as --probability_column."
        )
    return drawn


def check_enough_clusters(draws: Draws) -> None:
    if draws.clusters is not None and len(draws):
        count = len(np.unique(draws.clusters[draws.rows]))
        if count < FEWEST_CLUSTERS:
            raise ModaError(
                f"The labels come from {count} whole clusters, and intervals need "
                f"{FEWEST_CLUSTERS}. Label more, or give these as --train_labels beside a sample "
                "of single rows."
            )
