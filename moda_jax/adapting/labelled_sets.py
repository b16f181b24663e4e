"""The rows that each variable is learned from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from moda_jax.adapting.method import Examples
from moda_jax.adapting.train_labels import TrainLabels
from moda_jax.instruments.base import Instrument
from moda_jax.study.labels import Labels


class LabelledSets:
    """Each variable's labelled rows: the random sample's, and then those that somebody chose.

    Variables that have the same rows share one reading of them.
    """

    def __init__(
        self,
        labels: Sequence[Labels],
        chosen: Sequence[TrainLabels],
        inputs_of: Callable[[np.ndarray], pa.Array],
    ) -> None:
        self._labels, self._chosen = [each.answered for each in labels], chosen
        self._firsts = [
            next(
                n
                for n, pair in enumerate(zip(self._labels, chosen, strict=True))
                if _is_same(pair, own)
            )
            for own in zip(self._labels, chosen, strict=True)
        ]
        self.inputs = [
            pa.concat_arrays([inputs_of(self._labels[n].draws.rows), chosen[n].inputs])
            for n in sorted({*self._firsts})
        ]
        self.sizes = [len(a) + len(b.values) for a, b in zip(self._labels, chosen, strict=True)]
        self.fewest = min(self.sizes)

    def examples(self, instrument: Instrument) -> list[tuple[Examples, dict[Any, Any]]]:
        """Each variable's, with a dict that those of the same rows share."""
        read = {
            first: (inputs, instrument.read(inputs), {})
            for first, inputs in zip(sorted({*self._firsts}), self.inputs, strict=True)
        }
        found = []
        for first, sample, chosen in zip(self._firsts, self._labels, self._chosen, strict=True):
            (inputs, reading, shared), values = read[first], np.append(sample.values, chosen.values)
            weights, units = np.ones(len(values)), np.arange(len(values))
            if len(sample):
                design = sample.draws.design
                weights[: len(sample)] = design.weights * len(sample)
                units = np.append(
                    design.units, design.units.max() + 1 + units[: len(chosen.values)]
                )
            representative = np.arange(len(values)) < (len(sample) or len(values))
            examples = Examples(inputs, *reading[:2], values, weights, representative, units)
            found.append((examples, shared))
        return found


def _is_same(first: tuple[Labels, TrainLabels], second: tuple[Labels, TrainLabels]) -> bool:
    same_sample = np.array_equal(first[0].draws.rows, second[0].draws.rows)
    return same_sample and first[1].inputs.equals(second[1].inputs)
