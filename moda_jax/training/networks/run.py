"""One network with its head on one corpus, an epoch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from moda_jax.instruments.networks.network import Network, Params, apply_flat, initial_params
from moda_jax.models.head import Head, Rows
from moda_jax.runtime import devices
from moda_jax.shapes import Array, Bool, Float
from moda_jax.solvers import descent
from moda_jax.training.corpus import Corpus
from moda_jax.training.networks.steps import Classifier, Steps, take_steps, under
from moda_jax.training.options import Options
from moda_jax.transforms import label_frequencies

# Alpha and beta are two numbers near 1, where a rate that suits a matrix would leave them.
_FUSION_RATE = 10


@dataclass(frozen=True)
class Schedule:
    """`batch` is the mean number of windows in a step. Layers that start fresh take `new_rate`.

    Training ends early after `patience` epochs with no gain. With `decay`, the rates rise for a
    moment and then fall to zero. `reversal` is GR's strength, or `None` for a bounded ramp.
    """

    epochs: int
    batch: int
    rate: float
    new_rate: float
    decay: bool
    patience: int = 2
    reversal: float | None = None

    def with_options(self, options: Options) -> Schedule:
        """The producer's learning rate replaces `rate`, and `new_rate` keeps its ratio to that."""
        rate = options.learning_rate or self.rate
        return replace(
            self,
            epochs=options.epochs or self.epochs,
            batch=options.batch_size or self.batch,
            rate=rate,
            new_rate=self.new_rate * (rate / self.rate),
            reversal=options.technique.reversal,
        )


@dataclass(frozen=True)
class Run:
    """One network on one corpus. It starts from `params`, of which those with `rates` learn."""

    network: Network
    classifier: Classifier
    steps: Steps
    schedule: Schedule
    params: Params
    rates: dict[str, float]
    frequencies: Float[np.ndarray, "domains classes"]

    @staticmethod
    def of(
        network: Network,
        corpus: Corpus,
        head: Head,
        schedule: Schedule,
        *,
        seed: int = 0,
        new: Callable[[str], bool] = lambda _: False,
        only_fusion: bool = False,
        row_weights: Float[np.ndarray, " rows"] | None = None,
    ) -> Run:
        """Word tables never learn: their changed rows would tell which words the data holds."""
        weights = np.ones(len(corpus.labels)) if row_weights is None else row_weights
        steps = Steps(network, corpus, weights, schedule.batch)
        params = {f"body/{name}": value for name, value in network.params.items()}
        fresh = initial_params(
            Classifier(head), seed, {}, *example_inputs(network, head, steps.slots)
        )
        params |= {f"classifier/{name}": value for name, value in fresh.items()}
        rates = {}
        for name in params:
            if "/fusion/" in name:
                rates[name] = _FUSION_RATE * schedule.new_rate
            elif name.startswith("classifier/") or new(name):
                rates[name] = schedule.new_rate
            elif not only_fusion and "/words/" not in name:
                rates[name] = schedule.rate
        frequencies = label_frequencies(
            corpus.labels, head.num_classes, corpus.domains, head.num_domains
        )
        return Run(
            network, Classifier(head), steps, schedule, params, rates, np.asarray(frequencies)
        )

    def start(self) -> tuple[descent.State, Params]:
        """The state of what learns, and the parameters that do not, on the devices."""
        learning = {name: np.array(self.params[name]) for name in self.rates}
        fixed = {name: value for name, value in self.params.items() if name not in learning}
        moments = jax.eval_shape(descent.start, learning).moments
        zeros = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), moments)
        return devices.spread((descent.State(learning, zeros), fixed), jax.devices(), None)

    def program_of_head(self) -> str:
        """The head's training step and its gradient as a program, which shows any edit to them."""

        def step(params: Params, key: Array, rows: Rows, *others: Any) -> Any:
            def outputs(params: Params, features: Array) -> Any:
                inputs = rows._replace(features=features), *others
                return apply_flat(self.classifier, params, *inputs, rngs={"dropout": key})

            found, pull_back = jax.vjp(outputs, params, rows.features)
            return found, pull_back(found)

        inputs = example_inputs(self.network, self.classifier.head, self.steps.slots)
        params = under("classifier/", self.params)
        return jax.jit(step).lower(params, jax.random.key(0), *inputs, 1.0).as_text()

    def epoch(
        self,
        state: descent.State,
        fixed: Params,
        rows: Bool[np.ndarray, " rows"],
        seed: int,
        epoch: int,
        done: int = 0,
    ) -> Iterator[tuple[descent.State, int, int]]:
        """Go on from step `done`. Yields the state, the steps done, and the steps in all."""
        steps, schedule = self.steps, self.schedule
        plan = steps.epoch(rows, [seed, epoch])
        scale = len(plan) / max(steps.weights[rows[steps.windows.documents]].sum(), 1e-9)
        body = self.network.body.clone(precision=devices.precision())
        while done < len(plan):
            taken = plan[done : done + steps.per_call]
            progress = (
                epoch + (done + 0.5 + np.arange(steps.per_call)) / len(plan)
            ) / schedule.epochs
            batches = devices.spread(
                steps.batch(taken, done, [seed, epoch], scale), jax.devices(), 2
            )
            # Waiting here lets the next batch be packed while the devices work on the last.
            state = take_steps(
                *(body, self.classifier, schedule.decay, jax.block_until_ready(state), fixed),
                *(self.rates, schedule.reversal, self.frequencies, batches),
                *(progress.astype(np.float32), len(taken)),
            )
            done += len(taken)
            yield state, done, len(plan)


def example_inputs(network: Network, head: Head, rows: int) -> tuple[Rows, np.ndarray]:
    """What a `Classifier` takes in training."""
    zeros: Any = jnp.zeros(rows, int)
    example = Rows(jnp.zeros((rows, network.width)), zeros, zeros, jnp.ones(rows))
    return example, np.ones((head.num_domains, head.num_classes))
