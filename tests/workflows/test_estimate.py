import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.cli.main import main
from tests import corpora

NAMES = ["<script>alert(1)</script>", "=1+1", r"50% & $x_1$ \input{a} #[*]"]


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimate")
    table = corpora.with_labels(study, "tone,codes,stars").assign(
        date=(np.datetime64("2020-01-01") + np.arange(len(study)) % 360).astype(str),
        outlet=np.array(NAMES)[study.index % 3],
        **{"Word count": study["text"].str.len()},
    )
    table.to_csv(folder / "table.csv", index=False)
    flags = "--label_column=tone,codes,stars --ratings=stars --base=none --by=party"
    assert not main(
        ["adapt", f"--data={folder}/table.csv", f"--out={folder}/result", *flags.split()]
    )
    return folder


def test_shares_are_those_of_adapt_and_the_folder_gives_what_the_object_does(folder):
    options = {"label_column": "tone,codes,stars", "ratings": "stars", "base": "none"}
    result = moda_jax.adapt(data=pd.read_csv(folder / "table.csv"), by="party", **options)
    formula = "stars ~ attack * harsh + log(`word count`)"
    for question in ({"formula": formula}, {"by": "party"}):
        first, second = (
            moda_jax.estimate(each, **question) for each in (result, folder / "result")
        )
        pd.testing.assert_frame_equal(first.estimates, second.estimates)
    found, records = first.estimates.set_index(["term", "party"]), result.estimates["variables"]
    for expected, row in (
        (records["stars"]["mean"], found.loc["stars", "(all)"]),
        (records["tone"]["groups"]["left"]["shares"]["warm"], found.loc["tone_warm", "left"]),
    ):
        assert row[[*expected]].tolist() == pytest.approx([*expected.values()])


@pytest.mark.parametrize(
    ("flags", "extra", "columns"),
    [
        ("--formula='attack ~ outlet + stars' --family=Logit", {"marginal_effects.csv"}, []),
        ("--by=outlet --time=date:quarter", {"differences.csv"}, ["outlet", "date"]),
        ("--by=outlet,party --width=0.1", {"differences.csv"}, ["outlet", "party"]),
        ("", set(), []),
    ],
)
def test_the_files_for_a_paper_keep_names_as_text(moda, folder, flags, extra, columns):
    run = moda(f"estimate --result={folder}/result --out=out {flags}")
    assert (run.status, run.err) == (0, "")
    files = {each.name: each.read_bytes() for each in Path("out").iterdir()}
    assert {*files} == {
        "estimates.csv",
        "table.tex",
        "figure.pdf",
        "figure.png",
        "report.html",
        *extra,
    }
    rows = pd.read_csv("out/estimates.csv")
    assert [*rows][: 6 + len(columns)] == [
        "term",
        *columns,
        "estimate",
        "std_error",
        "low",
        "high",
        "p",
    ]
    assert (files["figure.pdf"][:4], files["figure.png"][:4]) == (b"%PDF", b"\x89PNG")
    assert b"Type3" not in files["figure.pdf"]
    page, tex = files["report.html"].decode(), files["table.tex"].decode()
    assert "<script" not in page
    assert b',"=1' not in files["estimates.csv"]
    headings = re.findall(r"<h2>(.*?)</h2>", page)
    assert (headings[0], *headings[-2:]) == ("Validation", "Methods", "To reproduce this")
    assert r"\input" not in tex
    assert len({len(re.findall(r"(?<!\\)&", line)) for line in tex.splitlines()} - {0}) == 1
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{out/table}\end{document}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)


def test_the_reports_commands_give_the_result_again(moda, folder):
    moda(f"estimate --result={folder}/result --out=first --formula=stars~party --level=0.9")
    page = Path("first/report.html").read_text()
    adapt, estimate = re.search(r"(?s)<pre>(.*)</pre>", page)[1].replace("&#39;", "'").splitlines()
    moda(adapt.removeprefix("moda ").replace("OUT", "again"))
    moda(
        estimate.removeprefix("moda ").replace(f"{folder}/result", "again").replace("OUT", "second")
    )
    for name in ("estimates.csv", "table.tex", "figure.pdf", "figure.png"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()
    assert "Egami, N." in page
    assert "Angelopoulos, A. N." in Path("again/report.html").read_text()


def test_a_report_holds_no_text_or_label_that_was_given_in_memory(target, bundle):
    labels = corpora.partly_labelled(target)["label"].tolist()
    result = moda_jax.adapt(bundle, target["text"].tolist(), labels, exclude_terms=["secret"])
    assert result.measurement.provenance.command == (
        "moda adapt --bundle=BUNDLE --data=DATA --labels=LABELS --exclude_terms=EXCLUDE_TERMS "
        "--out=OUT"
    )


def test_the_result_is_never_overwritten_and_a_wrong_folder_is_named(moda, folder):
    assert (
        "Choose another --out"
        in moda(f"estimate --result={folder}/result --out={folder}/result").err
    )
    assert "holds no measurement.parquet" in moda(f"estimate --result={folder} --out=out").err
    Path("broken").mkdir()
    Path("broken/measurement.parquet").write_bytes(
        (folder / "result/measurement.parquet").read_bytes()[:999]
    )
    assert "Cannot read" in moda("estimate --result=broken --out=out").err
    assert not Path("out").exists()


def test_labels_that_correct_nothing_give_no_estimate(target, bundle):
    with pytest.raises(ModaError, match="no random labels"):
        moda_jax.estimate(moda_jax.adapt(bundle, target[["text"]]))
    chance = np.where(target["text"].str.len() > 100, 0.5, 0.05)
    is_drawn = np.random.default_rng(0).random(len(target)) < chance
    table = target.assign(label=target["label"].where(is_drawn), chance=chance)
    doubted, told = (moda_jax.adapt(bundle, table, probability_column=c) for c in (None, "chance"))
    with pytest.raises(ModaError, match="not a random sample"):
        moda_jax.estimate(doubted)
    late = moda_jax.estimate(doubted, probability_column="chance")
    assert late.estimates["estimate"][1] == pytest.approx(
        told.estimates["shares"]["positive"]["estimate"], abs=0.02
    )
    assert not late.warnings


@pytest.mark.parametrize("others", [{}, {"meta": {}, "empty": None}])
def test_any_table_that_adapt_takes_can_be_saved_and_asked(target, bundle, tmp_path, others):
    table = corpora.partly_labelled(target)[["text", "label"]]
    table = table.assign(**{name: [value] * len(table) for name, value in others.items()})
    moda_jax.save(result := moda_jax.adapt(bundle, table), tmp_path)
    share = result.estimates["shares"]["positive"]["estimate"]
    assert moda_jax.estimate(tmp_path).estimates["estimate"][1] == pytest.approx(share)
    constant = moda_jax.estimate(tmp_path, formula="positive ~ 1", family="logit").estimates
    assert constant["estimate"][0] == pytest.approx(np.log(share / (1 - share)), abs=0.05)
