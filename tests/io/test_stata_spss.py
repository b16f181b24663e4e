"""pandas has a Stata reader and writer of its own, which is the reference for `.dta`."""

import datetime
import warnings

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import write_table

CODES = {"region": {3: "north", 7: "south", 8: "south"}, "age": {99: "99 or more"}}


@pytest.fixture
def typed(tmp_path):
    frame = pd.DataFrame(
        {
            "text": ["a", "b", "c"],
            "day": pd.to_datetime(["2020-01-02", None, "1955-03-04"]),
            "id": [98765432101.0, 98765432102.0, None],
            "region": [7, 3, 8],
            "age": [41, 99, 18],
        }
    )
    notes = {"value_labels": CODES, "variable_labels": {"age": "Age in years"}}
    frame.to_stata(tmp_path / "in.dta", write_index=False, convert_dates={"day": "td"}, **notes)
    return frame


@pytest.mark.parametrize("route", ["command", "python", "sav"])
def test_types_and_labels_survive(typed, moda, bundle_path, route):
    predict = f"predict --bundle={bundle_path} --data=in.dta"
    if route == "python":
        moda_jax.save(moda_jax.predict(bundle_path, "in.dta"), "out.dta")
    elif route == "sav":
        moda(f"{predict} --out=between.sav")
        moda(f"predict --bundle={bundle_path} --data=between.sav --out=out.dta")
    else:
        moda(f"{predict} --out=out.dta")
    with pd.read_stata("out.dta", iterator=True) as reader:
        found = reader.read(convert_categoricals=False)
        assert reader.variable_labels()["age"] == "Age in years"
        assert [*reader.value_labels().values()] == [
            CODES["region"] | {8: "south (8)"},
            CODES["age"],
        ]
    found = found[typed.columns].astype({"day": typed["day"].dtype})
    pd.testing.assert_frame_equal(found, typed, check_dtype=False)
    with open("out.dta", "rb") as file:  # noqa: PTH123
        assert b"<release>118</release>" in file.read(50)


def test_a_csv_has_ids_in_full_and_labels_for_codes(typed, moda, bundle_path):
    moda(f"predict --bundle={bundle_path} --data=in.dta --out=out.csv")
    found = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert found["id"].tolist() == ["98765432101", "98765432102", ""]
    assert found["day"].tolist() == ["2020-01-02", "", "1955-03-04"]
    assert found["age"].tolist() == ["41", "99 or more", "18"]


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("dta", ["long_", "To", "to", "a_b", "a_b_5"]),
        ("sav", ["long", "To_", "to__3", "a_b", "a.b"]),
    ],
)
def test_a_change_of_name_is_reported(tmp_path, kind, names):
    table = pa.table([[1]] * 5, ["long", "To", "to", "a b", "a.b"])
    with pytest.warns(ModaWarning, match="'a b' is now 'a_b'"):
        write_table(tmp_path / f"t.{kind}", [table])
    assert read_table(tmp_path / f"t.{kind}").column_names == names


NAMES = st.sampled_from(["in", "ALL", "str9", "_n", "", "x" * 70, "é" * 70, "p_负面"]) | st.text()


@given(st.lists(NAMES, min_size=1, max_size=4), st.sampled_from(["dta", "sav"]))
def test_any_names_can_be_written(tmp_path_factory, names, kind):
    path, table = tmp_path_factory.getbasetemp() / f"names.{kind}", [[n] for n in range(len(names))]
    with warnings.catch_warnings(action="ignore", category=ModaWarning):
        write_table(path, [pa.table(table, names)])
    assert [*read_table(path).to_pydict().values()] == table


def test_what_neither_program_holds_is_text(tmp_path):
    moment = datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)
    write_table(tmp_path / "t.dta", [pa.table({"x": [float("inf")], "at": [moment]})])
    assert pd.read_stata(tmp_path / "t.dta").iloc[0].tolist() == [
        "inf",
        "2020-01-02 03:00:00.000000Z",
    ]


def test_a_sample_for_spss_has_room_for_labels_and_is_compressed(target, tmp_path):
    moda_jax.save(moda_jax.sample(target[["text"]], 200), tmp_path / "s.sav")
    rows, facts = pyreadstat.read_sav(tmp_path / "s.sav")
    assert (facts.variable_storage_width["label"], {*rows["label"]}) == (255, {""})
    assert (tmp_path / "s.sav").stat().st_size < 200 * sum(facts.variable_storage_width.values())


def test_a_date_out_of_range_gives_one_message(tmp_path):
    frame = pd.DataFrame({"text": ["a"], "day": [1e17]})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_format={"day": "DATE11"})
    with pytest.raises(ModaError, match="date outside the years"):
        read_table(tmp_path / "t.sav")


def test_months_and_unnamed_codes_survive(tmp_path):
    frame = pd.DataFrame({"text": ["a"], "month": pd.to_datetime(["2020-03-01"]), "code": [4]})
    notes = {"convert_dates": {"month": "tm"}, "value_labels": {"code": {4: "", 5: "five"}}}
    frame.to_stata(tmp_path / "in.dta", write_index=False, **notes)
    write_table(tmp_path / "out.dta", [read_table(tmp_path / "in.dta")])
    found = pd.read_stata(tmp_path / "out.dta", convert_categoricals=False)
    assert found.loc[0].tolist() == frame.loc[0].tolist()
