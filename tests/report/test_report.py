import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import moda_jax
from moda_jax.report.card import model_card
from moda_jax.report.page import report_page
from moda_jax.report.sentences import headline
from tests.browsers import QUIET, chromium
from tests.corpora import partly_labelled

ATTACK = "<script>document.title='run'</script><img src=x>"


def interval(estimate):
    return {"estimate": estimate, "low": max(estimate - 0.04, 0), "high": estimate + 0.04}


ESTIMATES = {
    "rows": 5000,
    "labelled": 250,
    "skipped": 0,
    "corrected": True,
    "level": 0.95,
    "accuracy": interval(0.78),
    "shares": {"negative": interval(0.31), "other": interval(0.69)},
    "baseline": {"answer": "other", "accuracy": 0.69, "beaten": True},
    "confusion": [[50, 28], [27, 145]],
    "metrics": {"after": {"recall": {"negative": interval(0.64), "other": interval(0.84)}}},
}


def test_the_headline():
    assert headline(ESTIMATES) == (
        "Of these 5,000 texts, 69% are other (95% interval 65–73) and 31% are negative (27–35), "
        "by a model that is 78% accurate here (74–82), corrected with 250 labels."
    )


def test_the_headline_gives_precision_and_recall_of_a_rare_class():
    after = {
        "precision": {"hate": interval(0.5)},
        "recall": {"hate": interval(0.25), "other": interval(0.95)},
    }
    rare = {
        "shares": {"hate": interval(0.05), "other": interval(0.95)},
        "confusion": [[3, 9], [3, 235]],
        "metrics": {"after": after},
    }
    assert headline(ESTIMATES | rare).endswith(
        "For the rare class hate, recall is 25% (21–29) on 12 labelled texts, and precision is "
        "50% (46–54)."
    )


def test_a_model_that_never_finds_the_rare_class_is_not_called_accurate():
    rows = {"label": ["hate", *["other"] * 19] * 100, "p_hate": [0.01] * 2000}
    result = moda_jax.adapt(
        None, partly_labelled(pd.DataFrame(rows)), score_columns="p_hate", classes="p_hate:hate"
    )
    said = headline(result.estimates)
    assert "accurate" not in said
    assert "add nothing: they do no better than always answering other" in said
    assert "For the rare class hate, recall is 0% (0–" in said


@pytest.mark.parametrize(("wordless", "has_banner"), [(6, False), (300, True)])
def test_the_banner_is_for_what_changes_the_result(bundle, target, wordless, has_banner):
    table = partly_labelled(target)
    table.loc[: wordless - 1, "text"] = "@someone http://t.co/x"
    result = moda_jax.adapt(bundle, table)
    page = report_page(result.bundle, result.estimates, result.measurement.provenance)
    assert f"hold no words ({wordless})" in page
    assert ("before you use this" in page) == has_banner


def test_the_card_describes_the_bundle_and_keeps_names_as_text(bundle):
    card = model_card(
        moda_jax.load(bundle, classes={"negative": ATTACK, "positive": "[a](http://b)|c"})
    )
    assert not re.search(r"<|\[a\]|://|\)\|c", card)
    books = bundle.training.domains[0]
    assert (
        f"| books | 300 | {books.in_domain_accuracy:.1%} | {books.held_out_accuracy:.1%} |" in card
    )
    assert "| books | {:.1%} | {:.1%} |\n".format(*books.label_frequencies) in card
    assert ", ".join(bundle.training.top_words[1]) in card
    assert "moda adapt" in card


def test_a_report_without_labels_says_so(bundle, target):
    result = moda_jax.adapt(bundle, target[["text", "domain"]], by="domain")
    page = report_page(result.bundle, result.estimates, result.measurement.provenance)
    assert "no accuracy and no interval" in page
    assert 'class="interval"' not in page


def test_the_report_in_a_browser(bundle, target, tmp_path):
    browser = chromium()
    table = partly_labelled(target).replace({"label": {"positive": ATTACK}})
    table["outlet"] = np.where(table.index % 2, ATTACK, "=1+1")
    result = moda_jax.adapt(bundle, table, by="outlet", classes={"positive": ATTACK})
    moda_jax.save(result, tmp_path)

    options = ["--headless", *QUIET]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = [browser, *options, (tmp_path / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout

    assert re.findall(r"<h2[^>]*>(.*?)</h2>", page) == [
        *("Class shares", "Accuracy", "Confusion matrix", "Calibration", "Shares by group"),
        *("Differences between groups", "Words whose weight moved most"),
        *("What more labels would buy", "Warnings", "Methods", "To reproduce this"),
    ]
    assert "<title>Moda report</title>" in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"<(script|img|link)", page)
    assert page.count("<circle") == 2 + 4 + 1 + 3 + 5
