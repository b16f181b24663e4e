import pyarrow as pa
import pytest

from moda_jax import ModaError
from moda_jax.study.names import categories, grouped_by
from moda_jax.study.prior import read_prior
from moda_jax.study.variable import Categorical


def test_spellings_are_one_class():
    names, numbers = categories(
        pa.array(["Positive", "positive ", "POSITIVE", "positive ", "None", " "])
    )
    assert (names, numbers.tolist()) == (["None", "positive"], [1, 1, 1, 1, 0, -1])


def test_numbers_are_one_class_and_sort_as_numbers():
    names, numbers = categories(pa.array(["10", "1.0", "1.0", "1", "2", "-1"]))
    assert (names, numbers.tolist()) == (["-1", "1", "2", "10"], [3, 1, 1, 1, 2, 0])


def test_na_is_blank_unless_it_is_a_class():
    assert Categorical(("EU", "US")).parse(pa.array(["NA", "eu"])).tolist() == [-1, 0]
    assert Categorical(("EU", "NA")).parse(pa.array(["NA", "eu"])).tolist() == [1, 0]


def test_groups_of_several_columns():
    table = pa.table({"a": ["x", "X", "y", None], "b": [2020.0, 2020.0, 2020.0, 2021.0]})
    names, numbers = grouped_by(table, ["A", "b"])
    assert (names, numbers.tolist()) == (["X / 2020", "y / 2020", "(blank) / 2021"], [0, 0, 1, 2])


@pytest.mark.parametrize("prior", ["a:0.7,b:0.3", "B: 30, A: 70", "a:70%", {"a": 0.7, "b": 0.3}])
def test_spellings_of_a_prior(prior):
    assert read_prior(prior, ["a", "b"]) == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("a:0.7,b:0.7", "sums to 1.4"),
        ("c:1", "'a', 'b'"),
        ("a", "class:value"),
        ("a:x", "numbers"),
        ("a:1,A:0", "twice"),
    ],
)
def test_a_bad_prior_names_the_cause(prior, message):
    with pytest.raises(ModaError, match=message):
        read_prior(prior, ["a", "b"])
