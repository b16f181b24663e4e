import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from moda_jax.stats.design import Design
from moda_jax.stats.rounds import Candidates, next_round
from moda_jax.stats.squares import fitted_power
from moda_jax.study.round_records import read_rounds, round_records

ROWS = 600


def drawn_in_rounds(seed, rates, counts, pool=ROWS):
    numbers = (np.random.default_rng(seed).permutation(ROWS) + 1) / ROWS
    looked_at = np.flatnonzero(numbers <= pool / ROWS)
    rows, rounds = np.zeros(0, int), None
    for own, count in zip(rates, counts, strict=True):
        candidates = Candidates(numbers[looked_at], own[looked_at], np.full(pool, pool / ROWS))
        new, rounds = next_round(candidates, rows, rounds, count)
        rows = np.append(rows, new)
    return looked_at[rows], rounds


KINDS = np.arange(ROWS) % 3
RATES = [np.ones(ROWS), np.array([0.3, 1, 5])[KINDS], np.array([0.3, 6, 1])[KINDS]]


@pytest.mark.parametrize(("stop", "pool"), [(150, ROWS), (115, ROWS), (60, ROWS), (150, 200)])
def test_rows_are_drawn_as_often_as_their_recorded_probability_says(stop, pool):
    counts, implied = np.zeros((2, 3))
    for seed in range(600):
        rows, rounds = drawn_in_rounds(seed, RATES, [40, 60, 50], pool)
        counts += np.bincount(KINDS[rows[:stop]])
        implied += np.bincount(KINDS[rows[:stop]], 1 / rounds.first(stop).probabilities)
    assert implied / 600 == pytest.approx(ROWS / 3, rel=0.035)
    assert counts.max() > 1.8 * counts.min()


@given(st.integers(0, 999), st.lists(st.integers(1, 150), min_size=1, max_size=4), st.data())
def test_any_start_holds_just_the_rows_whose_number_is_within_their_chance(seed, counts, data):
    rates = np.random.default_rng(seed).lognormal(size=(len(counts), ROWS))
    rows, rounds = drawn_in_rounds(seed, rates, counts)
    stop = data.draw(st.integers(1, len(rows)))
    numbers = (np.random.default_rng(seed).permutation(ROWS) + 1) / ROWS
    probabilities = rounds.first(stop).probabilities
    assert len({*rows}) == sum(counts)
    assert (numbers[rows[:stop]] <= probabilities + 1e-12).all()
    assert (probabilities <= 1).all()

    order = np.random.default_rng(seed).permutation(stop)
    cells = np.array(round_records(rounds, rows))[order]
    read = read_rounds(cells.tolist(), order, rows[order])
    assert read.probabilities == pytest.approx(probabilities, rel=2e-4)


def test_the_fitted_power_is_that_of_a_poisson_regression():
    rng = np.random.default_rng(0)
    base = rng.uniform(0.01, 0.25, (400, 1))
    squares = (rng.random((400, 1)) < 2 * base) * 0.6
    fit = sm.GLM(squares, sm.add_constant(np.log(base)), sm.families.Poisson()).fit()
    assert fitted_power(squares, base, 0, 1e4) == pytest.approx(fit.params[1], abs=1e-4)
    assert fitted_power(1e-4 * squares, base, 0.5, 0.4) == pytest.approx(0.5, abs=0.01)


def test_a_targeted_variance_allows_for_heavy_rows_that_happen_to_show_no_error():
    chances = np.repeat([0.01, 0.1], [10, 190])
    errors = np.where(np.arange(200) % 20 == 19, 1.0, 0)[:, None]
    plain = Design.of(np.zeros(200, int), np.array([2900]), chances)
    targeted = Design(*list(vars(plain).values())[:3], targeted=chances)
    assert targeted.targeted_variance(errors, 0.5) > 1.5 * plain.variance(errors)
