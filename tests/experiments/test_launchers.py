import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import moda_jax
from tests import corpora


@pytest.fixture(scope="module")
def files(tmp_path_factory, tiny_bert):
    folder = tmp_path_factory.mktemp("launchers")
    corpora.source_rows(330).to_csv(folder / "corpus.csv", index=False)
    corpora.topic_rows(300).to_csv(folder / "topics.csv", index=False)
    study = corpora.study_rows(400)
    study["document"] = study.index // 5
    study.assign(again=study["stars"] + study.index % 2).to_csv(folder / "study.csv", index=False)
    (folder / "lexicon.csv").write_text(
        f"word,weight\n{corpora.WORDS[200]},-1\n{corpora.WORDS[220]},1\n"
    )
    corpora.random_vectors(folder / "generic.vec")
    corpora.topic_vectors(folder / "topics.vec")
    (folder / "bert").symlink_to(tiny_bert)
    return folder


def launch(launcher, flags, folder):
    """All share one `--out`, as a researcher's would, and so reuse each other's models."""
    (folder / "flags.txt").write_text("--quick\n--data=corpus.csv\n--out=out\n")
    environment = {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", f"experiments.{launcher}", "--flagfile=flags.txt"]
    subprocess.run([*command, *flags.split()], check=True, cwd=folder, env=os.environ | environment)


TOPICS, VECTORS = "--data=topics.csv --vectors=topics.vec", "--vectors=generic.vec"
BASELINES = "--lexicon=lexicon.csv --domains=books --fusions=none --base=bert"


ENCODER = "--model=encoder --base=bert --epochs=1 --techniques=DSBias --domains=books"
MARKED = {"negative": {*corpora.WORDS[200:220]}, "positive": {*corpora.WORDS[220:240]}}


def means(rows, by, value="accuracy"):
    return rows.groupby(by)[value].mean()


def is_timed(rows):
    """Times cannot be foreseen, but a speed-up is the ratio of two."""
    beside = rows.dropna(subset="speed_up")
    return len(beside) and np.allclose(
        beside["speed_up"], beside["peer_seconds"] / beside["seconds"]
    )


# A launcher, its flags, a column with its number of values, and what must hold of its rows. The
# corpus has label shift, and words that mark each class.
CASES = [
    (
        "concepts",
        "--data=study.csv --label_column=tone,codes,stars --ratings=stars --by=party",
        "system",
        1,
        lambda r: means(r, "quantity", "value")[["covers mean", "covers share"]].min() > 0.6,
    ),
    (
        "agreement",
        "--data=study.csv --coders=stars,again",
        "scale",
        3,
        lambda r: r["covered"].mean() > 0.85,
    ),
    (
        "estimates.regression",
        "--model_of=logit:positive~words --model_of=linear:words~positive --peer",
        "system",
        2,
        lambda r: r["covered"].mean() > 0.8,
    ),
    (
        "estimates.rounds",
        "--held_out --domains=books --peer --coefficients",
        "rounds",
        2,
        lambda r: r["covered"].mean() > 0.8,
    ),
    ("benchmarks.page", "", "sheet", 1, lambda r: (r["longest_wait_ms"] > 0).all()),
    (
        "estimates.trends",
        "",
        "shape",
        5,
        lambda r: r["band covers"].mean() > 0.85 > r["width"].mean(),
    ),
    (
        "estimates.designs",
        "--data=study.csv --ratings=stars --cluster=document",
        "design",
        4,
        lambda r: r["covered"].mean() > 0.8,
    ),
    (
        "estimates.encoder_rows",
        "--by=domain --base=bert",
        "quantity",
        5,
        lambda r: r["covered"].mean() > 0.8,
    ),
    ("benchmarks.estimate", "", "work", 2, is_timed),
    ("benchmarks.concepts", "--data=study.csv --codes=codes --base=none", "work", 1, is_timed),
    (
        "accuracy",
        "",
        "method",
        3,
        lambda r: means(r, "method").idxmax() == "bias" and r["accuracy"].min() > 0.5,
    ),
    (
        "coverage",
        "",
        "domain",
        3,
        lambda r: r["covered"].mean() > 0.9 and means(r, "quantity", "width")["share"] < 0.2,
    ),
    (
        "slips",
        "",
        "kind",
        6,
        lambda r: means(r, "kind", "rate")[["false alarm", "not random"]].tolist() == [0, 1],
    ),
    (
        "paper1.held_out",
        "--techniques=Base,GR,DSNorm,DSBias,experiments.paper1.coral:Coral",
        "technique",
        8,
        lambda r: means(r, "technique").idxmin() == "Most common",
    ),
    (
        "paper1.held_out",
        ENCODER,
        "technique",
        5,
        lambda r: means(r, "technique").idxmin() == "Most common",
    ),
    ("paper1.in_domain", "", "technique", 2, lambda r: means(r, "technique").min() > 0.65),
    (
        "paper1.single_domain",
        "--domains=books --on=test --test_rows=30",
        "technique",
        2,
        lambda r: means(r, "technique").idxmax() == "DSNorm+DSBias",
    ),
    (
        "paper1.label_curves",
        "--figure=estimates",
        "line",
        4,
        lambda r: means(r, "line").idxmax() == "oracle",
    ),
    (
        "paper1.finetuning",
        "--base=bert --domains=books",
        "line",
        3,
        lambda r: r["accuracy"].min() > 0.7,
    ),
    (
        "paper1.lexicons",
        "--lexicons=lexicon.csv",
        "model",
        3,
        lambda r: means(r, ["model", "state"])["lexicon"].idxmax() == "tuned",
    ),
    (
        "paper1.top_words",
        "",
        "class",
        2,
        lambda r: all(
            len(MARKED[name] & {*words}) > 5 for name, words in r.groupby("class")["word"]
        ),
    ),
    (
        "paper1.significance",
        "",
        "comparison",
        2,
        lambda r: ((r["gain"] == 0) <= (r["p"] == 1)).all() and {*r["verdict"]} == {"inconclusive"},
    ),
    # The two groups of `TOPICS` differ only by chance.
    ("paper2.alignment", TOPICS, "vectors", 4, lambda r: r["accuracy"].between(0.35, 0.65).all()),
    (
        "paper2.word_shift",
        TOPICS,
        "check",
        2,
        lambda r: r["discoveries"][0] == 0 and r["and_discovered"][1] >= 20,
    ),
    (
        "paper2.classifiers",
        f"{VECTORS} --models=average --unlabelled --balanced",
        "vectors",
        2,
        lambda r: r["accuracy"].min() > 55,
    ),
    (
        "paper2.classifiers",
        f"{VECTORS} {BASELINES} --models=bert,das,lr-bilstm",
        "model",
        3,
        lambda r: (r["accuracy"] > 50).all(),
    ),
    (
        "paper2.rebuilt_vectors",
        f"{VECTORS} --domains=books",
        "vectors",
        2,
        lambda r: r["accuracy"].min() > 0.78,
    ),
    (
        "paper2.parts_of_speech",
        TOPICS,
        "shift",
        3,
        lambda r: (
            means(r, "words", "distance").sort_values().index.tolist() == ["least", "all", "most"]
        ),
    ),
    ("benchmarks.accelerator", "", "work", 6, lambda r: is_timed(r) and r["gap"].max() < 1e-4),
    ("benchmarks.derivatives", "", "work", 4, is_timed),
    ("benchmarks.commands", "", "work", 8, is_timed),
    ("benchmarks.encoder", "", "system", 4, lambda r: (r["tokens_a_second"] > 0).sum() == 5),
    ("benchmarks.less_reading", "--base=bert", "work", 1, is_timed),
    ("benchmarks.growth", "", "work", 3, lambda r: (r["command_growth"] > 0).sum() == 3),
    (
        "benchmarks.everything",
        VECTORS,
        "command",
        2,
        lambda r: r["megabytes"].between(50, 2000).all(),
    ),
    (
        "benchmarks.kcca",
        "",
        "work",
        2,
        lambda r: is_timed(r) and abs(r["correlation"][0] - r["peer_correlation"][0]) < 0.01,
    ),
    (
        "benchmarks.precision",
        "--bundles=bert",
        "rows",
        1,
        lambda r: 0 < r["mean_difference"][0] < 0.01,
    ),
    ("benchmarks.solver", "", "speed_up", 1, lambda r: is_timed(r) and r["gap_in_1e-4"].max() <= 1),
    ("benchmarks.sweep", "", "speed_up", 1, is_timed),
    ("benchmarks.word_networks", VECTORS, "work", 4, is_timed),
]


@pytest.mark.parametrize(
    ("launcher", "flags", "column", "count", "holds"), CASES, ids=[case[0] for case in CASES]
)
def test_a_launcher_writes_its_rows_table_and_figure(launcher, flags, column, count, holds, files):
    launch(launcher, f"{flags} --title={launcher.replace('.', '-')}", files)
    stem = files / "out" / launcher.replace(".", "-")
    rows = pd.read_csv(stem.with_suffix(".csv"))
    assert rows[column].nunique() == count
    assert holds(rows), rows
    starts = [stem.with_suffix(kind).read_bytes()[:4] for kind in (".md", ".tex", ".png")]
    assert (starts[0][:1], *starts[1:]) == (b"|", rb"\beg", b"\x89PNG")


def test_numbers_as_labels_and_domains_give_the_same_table(files):
    rows = pd.read_csv(files / "corpus.csv")
    numbers = {name: pd.factorize(rows[name], sort=True)[0] for name in ("label", "domain")}
    rows.assign(**numbers).to_parquet(files / "numbers.parquet")
    launch("paper1.significance", "--data=corpus.csv,numbers.parquet", files)
    gains = pd.read_csv(files / "out" / "significance.csv")["gain"].tolist()
    assert gains[:2] == gains[2:]


def test_a_release_fits_its_size_and_credits_its_data(files):
    launch("release", "--name=framing --megabytes=0.015", files)
    folder = files / "out" / "framing"
    assert sum(file.stat().st_size for file in folder.iterdir()) < 15_000
    assert "Card et al. (2015)" in moda_jax.load(folder).training.credit
    assert "non-commercial" in (folder / "README.md").read_text()
