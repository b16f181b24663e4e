"""The paper's linear model without each domain in turn, as one grid on one matrix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.instruments.linear.instrument import Linear
from moda_jax.text.copies import copy_groups
from moda_jax.text.features import Featuriser, learn_featuriser
from moda_jax.text.tokens import Tokens
from moda_jax.text.vocabulary import Vocabulary, positions_in
from moda_jax.training.corpus import Corpus, tokens_of
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.fitting import Fitter
from moda_jax.training.heads.tuning import Job, tune_and_fit
from moda_jax.training.linear.recipes import recipe_of
from moda_jax.training.linear.training import assembled, check_terms, mean_row
from moda_jax.training.options import Options
from moda_jax.training.splits import Split, split_by_row


class GridCell(NamedTuple):
    held_out: int
    options: Options


def train_without_domains(
    corpus: Corpus, cells: Sequence[GridCell]
) -> Iterator[tuple[Linear, TrainingFacts]]:
    """What `train_linear` gives on each cell's other domains, less the card's held-out accuracies.

    Binary features do not depend on the training rows, so the cells share one matrix. Each has
    only the words of its own domains, and gives the held-out rows no weight.
    """
    options = cells[0].options.for_texts(corpus)
    rules, plan = recipe_of(options)
    tokens = tokens_of(corpus.texts, rules.tokenizer)
    sources = {cell.held_out: corpus.domains != cell.held_out for cell in cells}
    own_tokens = {
        domain: Tokens(tokens.words, tokens.documents.take(np.flatnonzero(rows)))
        for domain, rows in sources.items()
    }
    featurisers = {
        domain: check_terms(learn_featuriser(each, rules, options.excluded_terms)[0])
        for domain, each in own_tokens.items()
    }
    terms = pa.concat_arrays([each.vocabulary.terms for each in featurisers.values()]).unique()
    features = Featuriser(rules, Vocabulary(terms), np.ones(len(terms), np.float32)).features(
        tokens
    )
    columns = {d: positions_in(each.vocabulary.terms, terms) for d, each in featurisers.items()}

    ridge_factors: dict[Split, np.ndarray] = {}

    def widened(split: Split, domain: int) -> Split:
        wide = Split(*np.zeros((2, len(corpus.labels)), bool))
        wide.train[sources[domain]], wide.held_out[sources[domain]] = split.train, split.held_out
        ridge_factors[wide] = np.where(np.isin(np.arange(len(terms)), columns[domain]), 1, np.inf)
        return wide

    wholes = {d: widened(Split.whole(int(rows.sum())), d) for d, rows in sources.items()}
    folds = {
        (domain, seed): tuple(
            widened(split, domain)
            for split in split_by_row(copy_groups(corpus.keys[sources[domain]]), seed)
        )
        for domain, seed in dict.fromkeys((cell.held_out, cell.options.seed) for cell in cells)
    }
    jobs = [Job(each.technique, each.seed, wholes[d], folds[d, each.seed]) for d, each in cells]
    fitter = Fitter(corpus, features, lambda p: ridge_factors[p.split], options.checkpoints)
    results = tune_and_fit(fitter, plan, jobs, for_card=False)
    for (domain, each), tuned in zip(cells, results, strict=True):
        rows, own = sources[domain], columns[domain]
        tuned = tuned.only(own)._replace(held_out=[each[rows] for each in tuned.held_out])
        mean = mean_row([features[rows]])[own]
        yield assembled(corpus.without(domain), rows[rows], featurisers[domain], mean, tuned, each)
