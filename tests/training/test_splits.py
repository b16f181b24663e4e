import numpy as np
import pyarrow as pa

from moda_jax.training.corpus import Corpus
from moda_jax.training.splits import split_by_domain, split_by_row


def corpus_of(domains):
    names = tuple(map(str, range(domains.max() + 1)))
    return Corpus(pa.array([""] * len(domains)), 0 * domains, ("a", "b"), domains, names)


def test_no_copy_of_a_held_out_text_is_trained_on():
    rng = np.random.default_rng(0)
    groups, domains = rng.integers(0, 600, 800), rng.integers(0, 8, 800)
    by_domain = split_by_domain(corpus_of(domains), groups)
    for splits in (split_by_row(groups, seed=0), by_domain):
        assert len(splits) == 5
        assert (sum(split.held_out for split in splits) == 1).all()
        assert not any({*groups[split.train]} & {*groups[split.held_out]} for split in splits)
    assert not any({*domains[split.train]} & {*domains[split.held_out]} for split in by_domain)


def test_a_tiny_domain_is_no_basis_for_tuning():
    assert split_by_domain(corpus_of(np.repeat([0, 1], [500, 5])), np.arange(505)) == []
