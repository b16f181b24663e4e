import json

import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from moda_jax.study.label_slips import check_classes
from tests.corpora import partly_labelled


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        *(
            ({"positive": 9, "negative": 9, s: 1}, "slip for 'positive'")
            for s in ("positive.", "postive", "positiev")
        ),
        ({"yes": 40, "no": 40, "yes,": 3}, "slip for 'yes'"),
        ({"1": 5, "2": 5, "99": 5}, "'99' may be a class"),
        (dict.fromkeys(["-9", *"123456789"], 5), "'-9' may be a class"),
        *(
            ({"a": 9, "b": 9, mark: 50}, "may mean no label")
            for mark in ("-1", "NA", "Unlabeled", "N/A", "?")
        ),
        ({"-1": 5, "1": 5, "2": 5}, "may mean no label"),
        ({"-99": 5, "-1": 5, "0": 5, "1": 5}, "'-99' may be a class"),
    ],
)
def test_slips_and_marks_are_refused(counts, message):
    with pytest.raises(ModaError, match=f"{message}.*--unlabelled"):
        check_classes([*counts], [*counts.values()], "--unlabelled")


@pytest.mark.parametrize(
    "counts",
    [
        {"-1": 9, "1": 9},
        {"-2": 9, "-1": 9, "0": 9, "1": 9, "2": 9},
        {"relevant": 900, "irrelevant": 9},
        {"A": 900, "A+": 9},
    ],
)
def test_real_classes_pass(counts):
    assert check_classes([*counts], [*counts.values()], "--unlabelled") == []


@pytest.mark.parametrize(
    "counts",
    [{"-1": 9, "0": 9, "1": 9}, {"topic 1": 9, "topic 11": 1}, {"relevant": 9, "irrelevant": 1}],
)
def test_what_may_be_either_is_taken_with_a_word(counts):
    assert "taken for a class" in check_classes([*counts], [*counts.values()], "--unlabelled")[0]


def test_the_flag_settles_it(source, moda):
    rows = source[:300].assign(label=lambda t: t["label"].mask(t.index % 5 == 0, "-1"))
    with pytest.warns(ModaWarning, match="left out: 60 of 300"):
        assert moda_jax.train(rows, unlabelled=-1).classes == ("negative", "positive")
    rows.to_csv("t.csv", index=False)
    assert "--unlabelled" in moda("train --data=t.csv --out=a").err
    assert "Classes: -1, negative, positive" in moda("train --data=t.csv --out=a --unlabelled=").out
    assert "'-1' may be a class" in moda("train --data=t.csv --out=a --unlabelled=-9").err


@pytest.mark.parametrize(
    "spelled", [list, json.dumps, repr, lambda each: json.dumps({"choices": each})]
)
def test_a_list_of_one_is_that_label(bundle, adapted, target, spelled):
    rows = partly_labelled(target)
    rows["label"] = [spelled([] if pd.isna(each) else [each]) for each in rows["label"]]
    assert moda_jax.adapt(bundle, rows).estimates["shares"] == adapted.estimates["shares"]
    with pytest.warns(ModaWarning, match="no label"):
        assert moda_jax.train(rows).classes == bundle.classes
    rows.at[0, "label"] = spelled(["negative", "positive"])
    for verb in (moda_jax.train, lambda rows: moda_jax.evaluate(bundle, rows)):
        with pytest.raises(ModaError, match="several labels"):
            verb(rows)


def test_naming_a_mark_does_not_vouch_for_a_slip(source):
    labels = ["-1", "positive.", *source["label"][2:]]
    with pytest.raises(ModaError, match="a slip"):
        moda_jax.train(source["text"], labels, unlabelled="-1")
