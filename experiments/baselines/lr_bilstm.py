"""Qian et al. (2017), "Linguistically Regularized LSTM for Sentiment Classification".

Each direction of a BiLSTM predicts a class distribution at every word. It is expected to stay as
it was at a plain word, to gain a learned drift at a sentiment word, and to become softmax(Tp) at a
negator or intensifier, each of which has its own matrix T. A word's penalty is its divergence from
that expectation beyond a margin, in whichever direction gives less. Only whole texts have labels.

Departures:
- So that it trains on two cores, the LSTM has 150 units a direction (the size of the BiLSTM it is
  compared with), Adam trains it in a few epochs, and texts are cut at 128 words.
- Word vectors stay fixed, as in the models it is compared with.
- Sentiment words come from the task's lexicon, and are strong if they weigh more than its median.
  The lists of negators and intensifiers are our own.
- Drifts start at zero, negators as a reversal and intensifiers as a sharpening. The paper's priors
  need to know which label is the positive one.

Our own choices, since the authors' code was not available: the margin; a uniform distribution
before a text's first word; flooring and rescaling a drifted distribution; and taking a text's
logits as the mean of the two directions' last, so that the penalty acts on the classifier itself.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
import optax
import pyarrow as pa
from flax import linen as nn

from experiments.baselines.batches import Batch
from experiments.baselines.divergence import symmetric_kl
from experiments.baselines.task import Predictor, Task
from experiments.baselines.training import Trainer
from moda_jax.errors import ModaError
from moda_jax.instruments.linear.lexicon_entries import Entries
from moda_jax.instruments.linear.lexicon_files import read_lexicon
from moda_jax.models.bilstm import BiLSTMStates
from moda_jax.models.layers import Dense, Precision, dropout, fold_in
from moda_jax.models.packed import membership
from moda_jax.runtime import devices

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

PENALTY, MARGIN, DROPOUT, BATCH = 0.5, 0.05, 0.5, 25
_OPTIMISER = optax.chain(optax.add_decayed_weights(1e-4), optax.adam(1e-3))

# The tokenizer spells "n't" as "not".
NEGATORS = (
    *("not", "no", "never", "cannot", "neither", "nor", "none", "nothing", "nobody", "nowhere"),
    *("without", "hardly", "scarcely", "barely", "seldom", "rarely"),
)
INTENSIFIERS = (
    *("very", "too", "so", "really", "quite", "extremely", "absolutely", "completely", "totally"),
    *("utterly", "highly", "deeply", "truly", "incredibly", "terribly", "awfully", "especially"),
    *("particularly", "entirely", "thoroughly", "remarkably", "most", "more"),
)
# A word's tag is its place in this list, or else one of the lexicon's kinds after it, or -1.
MODIFIERS = (*NEGATORS, *INTENSIFIERS)
PLAIN = -1
_DIRECTIONS = {"forward": slice(None), "backward": slice(None, None, -1)}


class LRBiLSTM(nn.Module):
    """`kinds` counts the kinds of sentiment word, each with its own drift."""

    classes: int
    kinds: int
    hidden: int = 150
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self, batch: Batch
    ) -> tuple[Float[Array, "rows slots classes"], Float[Array, "rows slots"]]:
        drifts = self.param("drifts", nn.initializers.zeros, (self.kinds, self.classes))
        matrices = self.param("matrices", lambda _: _starting_matrices(self.classes))
        states = BiLSTMStates(self.hidden, self.precision)(batch.vectors, batch.segments)
        members = membership(batch.segments, batch.slots)

        logits, penalties = [], []
        for number, (name, order) in enumerate(_DIRECTIONS.items()):
            own, segments = jnp.split(states, 2, -1)[number][:, order], batch.segments[:, order]
            head = Dense(self.classes, name=f"{name}_head")
            is_last = (jnp.diff(segments, append=-2) != 0)[:, None] & members[..., order]
            last = is_last.astype(float) @ own
            logits.append(head(dropout(last, DROPOUT, fold_in(batch.seeds, number))))
            excess = word_penalties(
                nn.softmax(head(own)), segments, batch.tags[:, order], drifts, matrices
            )
            penalties.append(excess[:, order])
        by_text = (members * jnp.minimum(*penalties)[:, None]).sum(-1)
        return sum(logits) / 2, PENALTY * by_text


def word_penalties(
    distributions: Float[Array, "rows length classes"],
    segments: Int[Array, "rows length"],
    tags: Int[Array, "rows length"],
    drifts: Float[Array, "kinds classes"],
    matrices: Float[Array, "modifiers classes classes"],
) -> Float[Array, "rows length"]:
    """How far past the margin each distribution is from what the word should make of the last."""
    is_first = jnp.diff(segments, prepend=-2) != 0
    before = jnp.where(is_first[..., None], 1 / drifts.shape[1], jnp.roll(distributions, 1, 1))
    drifted = before + nn.one_hot(tags - len(matrices), len(drifts)) @ drifts
    modifier = nn.one_hot(tags, len(matrices))
    modified = nn.softmax(jnp.einsum("rlm,mij,rlj->rli", modifier, matrices, before))
    expected = jnp.where(modifier.any(-1, keepdims=True), modified, drifted)
    return nn.relu(symmetric_kl(distributions, expected) / 2 - MARGIN)


def tags_of(lexicon: Entries, words: pa.Array) -> Int[np.ndarray, " words"]:
    """Each of the lexicon's classes gives two kinds of sentiment word: weak, and then strong."""
    strengths = np.ptp(lexicon.weights, axis=1)
    kinds = 2 * lexicon.weights.argmax(1) + (strengths > np.median(strengths[strengths > 0]))
    tags = {
        word.lower(): len(MODIFIERS) + kind
        for word, kind, strength in zip(lexicon.words, kinds, strengths, strict=True)
        if strength
    }
    tags |= {word: number for number, word in enumerate(MODIFIERS)}
    return np.array([tags.get(word, PLAIN) for word in words.to_pylist()], np.int32)


def fit(task: Task) -> Predictor:
    if task.lexicon is None:
        raise ModaError("LR-Bi-LSTM needs sentiment words. Give it a lexicon.")
    lexicon = read_lexicon(Path(task.lexicon))
    network = partial(LRBiLSTM, kinds=2 * len(lexicon.classes), precision=devices.precision())
    trainer = Trainer(network, task, task.train, tagger=partial(tags_of, lexicon))
    return trainer.fit_penalised(_OPTIMISER, BATCH)


def _starting_matrices(classes: int) -> Float[Array, "modifiers classes classes"]:
    # Near the uniform distribution, softmax(classes * p) is p.
    slopes = np.repeat([-1.0, 1.5], [len(NEGATORS), len(INTENSIFIERS)])
    return slopes[:, None, None] * classes * jnp.eye(classes)
