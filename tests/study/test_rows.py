"""Labels find their own rows, or are refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moda_jax
from moda_jax import ModaError
from tests.corpora import filled_in

CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абвгдежзийклмнопрстуфхцчшщ")


@pytest.fixture(scope="module", params=["latin", "cyrillic"])
def truth(request, target):
    rows = target[:400].assign(id=[f"{n:04}" for n in range(400)], outlet=[*"aaab"] * 100)
    if request.param == "cyrillic":
        rows["text"] = rows["text"].str.translate(CYRILLIC)
    noise = np.random.default_rng(0).random(len(rows))
    return rows.assign(p_positive=0.5 * (rows["label"] == "positive") + noise / 2).drop(
        columns="domain"
    )


@pytest.fixture(scope="module")
def table(truth):
    return truth.drop(columns="label")


@pytest.fixture(scope="module")
def sheet(table, truth):
    return filled_in(moda_jax.sample(table.drop(columns="p_positive"), 60, show="all"), truth)


def as_released(sheet):
    """A sheet from before plans had a checksum."""
    return sheet.assign(sample_plan=sheet["sample_plan"].str.replace(r" \(.*\)", "", regex=True))


def shuffled(table, seed=0):
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def labelled(table, sheet, **options):
    """The label that reached each labelled row, by its id."""
    found = moda_jax.adapt(None, table, sheet, score_columns="p_positive", **options).predictions
    found = found[found["labelled"] == 1]
    is_positive = found["corrected_positive"] > found["p_positive"]
    return dict(zip(found["id"], np.where(is_positive, "positive", "negative"), strict=True))


def expected(sheet):
    return dict(zip(sheet["id"], sheet["label"], strict=True))


@pytest.mark.parametrize("vintage", [as_released, lambda sheet: sheet])
@pytest.mark.parametrize("order", ["shuffled", "one row moved"])
def test_a_table_in_another_order_gives_the_same_result(table, sheet, vintage, order):
    moved = shuffled(table) if order == "shuffled" else pd.concat([table[1:], table[:1]])
    assert labelled(moved, vintage(sheet).drop(columns="id")) == expected(sheet)
    before, after = (
        moda_jax.adapt(None, each, vintage(sheet), score_columns="p_positive").estimates
        for each in (table, moved)
    )
    assert after["shares"]["positive"] == pytest.approx(before["shares"]["positive"])
    assert after["accuracy"] == pytest.approx(before["accuracy"])


@pytest.mark.parametrize("in_sheet", ["text", "body"])
def test_the_text_column_may_have_another_name(table, sheet, in_sheet):
    rows, labels = shuffled(table).rename(columns={"text": "body"}), as_released(sheet)
    labels = labels.drop(columns="id").rename(columns={"text": in_sheet})
    assert labelled(rows, labels) == expected(sheet)


def test_a_stratified_sample_of_a_sorted_table(table, truth):
    sheet = filled_in(moda_jax.sample(table, 61, by="outlet", show="all"), truth)
    assert labelled(table.sort_values("text"), sheet) == expected(sheet)
    with pytest.raises(ModaError, match="groups as they were"):
        labelled(shuffled(table).assign(outlet=[*"aaaaaaab"] * 50), sheet)


@pytest.mark.parametrize("vintage", [as_released, lambda sheet: sheet])
def test_a_label_whose_row_is_gone_is_refused(table, sheet, vintage):
    edited = table.copy()
    edited.loc[sheet["row_id"][5] - 1, "text"] = "something else altogether"
    with pytest.raises(ModaError, match=f"no row for 1 .* row_id {sheet['row_id'][5]}:"):
        labelled(edited, vintage(sheet))
    assert labelled(edited, vintage(sheet), id_column="id") == expected(sheet)


def test_a_key_tells_twins_apart_when_coders_see_only_the_text(table, truth):
    twins = table.assign(text=table["text"][:200].tolist() * 2)
    sheet = filled_in(moda_jax.sample(twins, 60), truth)
    assert not {"id", "outlet", "p_positive"} & {*sheet}
    assert sheet["row_key"].is_unique
    ids = twins["id"].to_numpy()[sheet["row_id"] - 1]
    moved = shuffled(twins).assign(added=1).iloc[:, ::-1]
    assert labelled(moved, sheet) == expected(sheet.assign(id=ids))


def test_rows_with_one_text_are_told_apart_or_refused(table, truth):
    twins = table.assign(text=table["text"][:200].tolist() * 2)
    sheet = filled_in(moda_jax.sample(twins, 60, show="all"), truth)
    assert labelled(shuffled(twins), sheet) == expected(sheet)
    with pytest.raises(ModaError, match="2 different rows have the text.*--id_column"):
        labelled(shuffled(twins), sheet.drop(columns=["id", "p_positive"]))


def test_wholly_equal_rows_are_interchangeable(bundle, target):
    truth = pd.concat([target[:50]] * 4, ignore_index=True)
    sheet = filled_in(moda_jax.sample(truth[["text"]], 120), truth)
    before, after = (
        moda_jax.adapt(bundle, each[["text"]], sheet).estimates for each in (truth, shuffled(truth))
    )
    assert after["labelled"] == 120
    assert after["shares"]["positive"] == pytest.approx(before["shares"]["positive"])


@pytest.mark.parametrize("vintage", [as_released, lambda sheet: sheet])
def test_what_spreadsheets_do_to_texts_loses_no_label(table, sheet, vintage):
    damaged = vintage(sheet).drop(columns="id")
    damaged["text"] = [text.encode("cp1252", "replace").decode("cp1252") for text in sheet["text"]]
    assert labelled(shuffled(table), damaged.assign(id=sheet["id"])) == expected(sheet)
    damaged.loc[:3, "text"] = ["#NAME?", "1-Feb", "2020-03-04", ""]
    assert labelled(table, damaged) == expected(sheet)
    with pytest.raises(ModaError):
        labelled(shuffled(table), damaged)


def test_a_sheet_without_texts_needs_the_table_as_it_was(table, sheet):
    bare = sheet[["row_id", "draw_order", "label", "sample_plan"]]
    assert labelled(table, bare) == labelled(table, as_released(bare)) == expected(sheet)
    with pytest.raises(ModaError, match="no texts to find"):
        labelled(shuffled(table), bare)


@pytest.mark.parametrize("vintage", [as_released, lambda sheet: sheet])
@pytest.mark.parametrize("column", ["text", "row_id", "draw_order"])
def test_a_column_that_was_sorted_alone_is_refused(table, sheet, vintage, column):
    with pytest.raises(ModaError, match="all its columns selected"):
        labelled(table, vintage(sheet).assign(**{column: sheet[column].to_numpy()[::-1]}))


def test_deleted_rows_cannot_be_found_in_a_sorted_table(table, sheet):
    with pytest.raises(ModaError, match=r"deleted .*draw_order 4\b"):
        labelled(shuffled(table), sheet.drop(3))


def test_a_sample_is_extended_after_the_table_was_sorted(table, truth, sheet):
    order = np.random.default_rng(0).permutation(len(table))
    moved = table.iloc[order].reset_index(drop=True)
    longer = moda_jax.sample(moved, 100, extend=sheet)
    assert longer.rows["id"][:60].tolist() == sheet["id"].tolist()
    assert longer.rows["label"][:60].tolist() == sheet["label"].tolist()
    rows = filled_in(longer, truth.iloc[order])
    assert len(expected(rows)) == 100
    assert labelled(moved, rows) == labelled(table, rows) == expected(rows)


def test_a_released_sheet_and_its_extension_are_one_sample(table, truth, sheet):
    longer = filled_in(moda_jax.sample(table, 80, extend=as_released(sheet)), truth)
    assert labelled(table, [as_released(sheet), longer]) == expected(longer)


def test_a_plain_file_is_joined_by_id(table, sheet):
    plain = sheet[["id", "label"]].assign(id=sheet["id"].astype(float))
    assert labelled(shuffled(table), plain, id_column="id") == expected(sheet)


def test_lines_with_one_id_are_coders_and_gaps_are_skips(table, sheet):
    plain = sheet[["id", "label"]].copy()
    plain.loc[:4, "label"] = ""
    lines = pd.concat([plain, plain, plain.assign(label="")]).sort_values("label", ascending=False)
    found = moda_jax.adapt(None, table, lines, score_columns="p_positive", id_column="id").estimates
    assert (found["labelled"], found["skipped"]) == (55, 5)
    agreement = {"coders": 3, "rows_coded_twice": 55, "krippendorff_alpha": 1}
    assert found["agreement"].items() >= agreement.items()


def test_ids_that_do_not_lead_to_one_row_are_refused(table, sheet):
    plain = sheet[["id", "text", "label"]]
    cases = {
        "1 of the labels is in no row.*'x'": (table, plain.replace({plain["id"][0]: "x"})),
        "is in several rows": (pd.concat([table, table]), plain),
        "away from the rows that have their texts": (shuffled(table).assign(id=table["id"]), plain),
        "labels have no column 'id'": (table, plain.drop(columns="id")),
        "table has no column 'id'.*--id_column": (table.drop(columns="id"), plain),
    }
    for message, arguments in cases.items():
        with pytest.raises(ModaError, match=message):
            labelled(*arguments, id_column="id")


@settings(max_examples=25)
@given(st.lists(st.text("ab ?=é中😀", max_size=4), min_size=8, max_size=8), st.integers(0, 99))
def test_any_texts_in_any_order_find_their_rows(texts, seed):
    table = pd.DataFrame({"text": texts, "id": [*"abcdefgh"], "p_positive": 0.5})
    truth = table.assign(label=["negative", "positive"] * 4)
    sheet = filled_in(moda_jax.sample(table, 6, seed=seed, show="all"), truth)
    assert labelled(shuffled(table, seed), sheet, method="bias") == expected(sheet)
