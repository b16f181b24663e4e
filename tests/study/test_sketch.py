import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from moda_jax.study.matching import keys_of_texts
from moda_jax.study.sketch import Sketch, as_entries, from_entries, marked, marks_in


def keys(count, seed):
    return np.random.PCG64(seed).random_raw(count)


@pytest.mark.parametrize("size", [50, 5000])
def test_p_values_of_unrelated_texts_are_binomial_tails(size):
    sketch = Sketch.of(keys(size, 0))
    p = np.array([sketch.p_value(keys(250, seed)) for seed in range(1, 2001)])
    assert np.mean(p < 0.05) == pytest.approx(0.05, abs=0.015)
    assert np.mean(p < 0.5) == pytest.approx(0.5, abs=0.04)
    agreeing = sketch.agreements(keys(250, 1)).sum()
    assert p[0] == pytest.approx(stats.binomtest(agreeing, 1000, alternative="greater").pvalue)


def test_half_of_250_texts_are_noticed():
    halves = [np.append(keys(125, seed), keys(125, 1000 + seed)) for seed in range(200)]
    p = [Sketch.of(half[:125]).p_value(half) for half in halves]
    assert np.mean(np.less(p, 2e-5)) > 0.98


@pytest.mark.parametrize("size", [10, 20_000])
def test_one_text_proves_nothing_either_way(size):
    data = keys(20_000, 0).reshape(-1, size)
    members = np.concatenate([Sketch.of(each).agreements(each) for each in data])
    odds = np.bincount(members) / len(members) / stats.binom.pmf(range(5), 4, 0.5)
    assert 0.08 < odds.min() < odds.max() < 4.5


def test_copies_of_one_text_are_one_piece_of_evidence():
    data = keys(100, 0)
    assert min(Sketch.of(data).p_value(np.repeat(key, 500)) for key in data) == 1 / 16


def test_the_cells_of_a_text_never_change():
    found = keys_of_texts(pa.array(["Good film!", "film, GOOD", "ไม่ดี", ""]))
    assert found.tolist() == [7396871673248554898, 7396871673248554898, 5320967184679218660, 0]
    assert Sketch(bytes(range(7, 256, 5))).agreements(found).tolist() == [4, 4, 3, 1]


def test_entries_survive_sorting_but_not_cutting():
    sketches = Sketch.of(keys(5000, 0)), Sketch.of(keys(9, 1))
    entries = as_entries(sketches)
    assert from_entries(["good", *map(str.upper, entries[::-1])]) == sketches
    assert from_entries(entries[1:]) == sketches[1:]


@given(st.floats(0, 1, width=32), st.integers(1, 4))
def test_a_mark_survives_being_printed_and_moves_next_to_nothing(probability, agreements):
    [[found]] = marked(np.array([[probability]], np.float32), np.array([agreements]))
    assert 0 <= found <= 1
    assert found == pytest.approx(probability, rel=4e-7, abs=1e-40)
    assert marks_in(np.array([float(str(found))]))[0] == (agreements - 1 if probability else 0)
