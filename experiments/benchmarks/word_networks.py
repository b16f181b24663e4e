"""A training epoch of the CNN and the BiLSTM, beside the same models in PyTorch.

    python -m experiments.benchmarks.word_networks --data=mr.parquet --vectors=glove.bin

Both have fixed word tables, dropout, clipping and Adam, on random batches of 50 texts. The peer
pads each batch and masks the padding, and its time is the better of the precisions that the
hardware has. `unpacked` is its LSTM run over the padding too, which is quicker, but lets padding
change results. Compiling is left out.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import jax
import numpy as np
import pandas as pd
import torch
from torch import nn

from experiments import common, results
from experiments.benchmarks.timing import compared, time_call
from moda_jax.instruments.words import DOMAIN, GENERIC
from moda_jax.models.head import Head
from moda_jax.runtime.devices import precision
from moda_jax.text.ragged import Ragged
from moda_jax.training.flags import training_options
from moda_jax.training.inputs import read_corpus
from moda_jax.training.networks.run import Run
from moda_jax.training.networks.words import SCHEDULES, untrained_network, word_tables


class Peer(nn.Module):
    def __init__(self, encoder: str, tables: list[np.ndarray], classes: int) -> None:
        super().__init__()
        self.tables, width = [torch.tensor(each).float() for each in tables], tables[0].shape[1]
        self.mix = nn.Parameter(torch.ones(2), requires_grad=len(tables) > 1)
        self.lstm = (
            nn.LSTM(width, 150, batch_first=True, bidirectional=True)
            if encoder == "bilstm"
            else None
        )
        sizes = () if self.lstm else (3, 4, 5)
        self.filters = nn.ModuleList(nn.Conv1d(width, 100, n, padding=n // 2) for n in sizes)
        self.packs = True
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(300, classes))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        real = (tokens >= 0)[..., None]
        vectors = self.tables[0][tokens]
        if len(self.tables) > 1:
            vectors = self.mix[0] * vectors + self.mix[1] * self.tables[1][tokens]
        vectors = nn.functional.dropout(vectors * real, 0.2)
        if self.lstm and self.packs:
            lengths = real.sum((1, 2)).clamp(min=1)
            packed = nn.utils.rnn.pack_padded_sequence(vectors, lengths, True, enforce_sorted=False)
            states = nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0]
        elif self.lstm:
            states = self.lstm(vectors)[0]
        else:
            responses = [each(vectors.mT)[..., : tokens.shape[1]] for each in self.filters]
            states = torch.cat(responses, 1).mT.relu()
        return self.head(states.masked_fill(~real, -1).max(1).values)


def peer_epoch(
    model: Peer, documents: Ragged, labels: np.ndarray, half: bool
) -> Callable[[], None]:
    rows = [torch.tensor(each) for each in np.split(documents.values, documents.offsets[1:-1])]
    learning = [param for param in model.parameters() if param.requires_grad]
    optimiser = torch.optim.AdamW(learning, fused=True)

    def epoch(most: int | None = None) -> None:
        for batch in torch.randperm(len(rows))[:most].split(SCHEDULES["best"].batch):
            tokens = nn.utils.rnn.pad_sequence([rows[n] for n in batch], True, -1).long()
            with torch.autocast("cpu", torch.bfloat16, enabled=half):
                loss = nn.functional.cross_entropy(
                    model(tokens), torch.tensor(labels).long()[batch]
                )
            loss.backward()
            nn.utils.clip_grad_norm_(learning, 1.0)
            optimiser.step()
            optimiser.zero_grad()

    epoch(200)
    return epoch


def our_epoch(run: Run, states: list[object], rows: np.ndarray) -> None:
    for call in run.epoch(*states, rows, 0, 0):
        states[0] = call[0]
    jax.block_until_ready(states[0])


def measure(table: pd.DataFrame) -> Iterator[dict[str, object]]:
    corpus = read_corpus(table, None, None, "text", "label", "domain")
    for encoder, fusion in product(("cnn", "bilstm"), ("none", "joint")):
        options = training_options(model=encoder, vectors=common.VECTORS.value, fusion=fusion)
        words, params = word_tables(corpus, options)
        network = untrained_network(words, params, options)
        head = Head(len(corpus.classes), len(corpus.domain_names), "intercept")
        run = Run.of(network, corpus, head, SCHEDULES["best"])
        ours = partial(our_epoch, run, list(run.start()), corpus.labels >= 0)
        ours()
        our_cost = time_call(ours)

        tables = [params[name] for name in (GENERIC, DOMAIN) if name in params]
        documents = network.splitter.numbers(corpus.texts)[0]
        model = Peer(encoder, tables, head.num_classes)
        costs = []
        for packs in (True, False) if model.lstm else (True,):
            model.packs = packs
            # PyTorch has no LSTM in bfloat16 on a processor that cannot multiply in it.
            halves = {False, precision() == "bfloat16"}
            epochs = (peer_epoch(model, documents, corpus.labels, half) for half in halves)
            costs.append(min(map(time_call, epochs)))
        work = f"{encoder}, {'plain' if fusion == 'none' else 'adapted'}"
        yield compared(work, our_cost, costs[0]) | {"unpacked_seconds": costs[-1].seconds}


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row} for name, corpus in common.corpora() for row in measure(corpus)
    )
    results.report(rows, rows.drop(columns="megabytes").set_index(["corpus", "work"]))


if __name__ == "__main__":
    common.launch(main, needs=("data", "vectors"), domain_rows=20, repeats=1)
