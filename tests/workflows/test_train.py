import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from tests.corpora import WORDS, partly_labelled


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("dsnorm", [False, True])
@pytest.mark.parametrize("head", ["intercept", "dsbias", "dr", "gr"])
def test_every_row_of_table_3_trains_and_adapts(source, target, head, dsnorm):
    bundle = moda_jax.train(source, recipe="paper", head=head, dsnorm=dsnorm)
    assert bundle.training.converged
    assert min(domain.in_domain_accuracy for domain in bundle.training.domains) > 0.62
    result = moda_jax.adapt(bundle, partly_labelled(target), method="bias")
    found = result.predictions["p_positive"]
    assert found.corr(target["label"] == "positive") > 0.15


def test_the_papers_base_is_scikit_learns_l1_regression(source, target):
    bundle = moda_jax.train(source, recipe="paper", head="intercept", dsnorm=False)
    penalty = float(bundle.training.chosen.split()[-1])
    assert penalty in [1e-5 * 2**k for k in range(5)]
    vectoriser = CountVectorizer(binary=True, min_df=3).fit(source["text"])
    assert set(vectoriser.vocabulary_) == set(bundle.instrument.lexicon().terms.to_pylist())
    peer = LogisticRegression(
        C=1 / (penalty * len(source)),
        l1_ratio=1,
        solver="liblinear",
        intercept_scaling=50,
        tol=1e-6,
        max_iter=9999,
        random_state=0,
    )
    peer.fit(vectoriser.transform(source["text"]), source["label"])
    agreement = (
        peer.predict(vectoriser.transform(target["text"]))
        == moda_jax.predict(bundle, target)["prediction"]
    )
    assert agreement.mean() > 0.97


def test_an_unadapted_bundle_scores_as_base(source, target, bundle):
    base = moda_jax.train(source, head="intercept", dsnorm=False)
    assert base.training.chosen == bundle.training.chosen
    assert_allclose(
        *(moda_jax.predict(each, target)["p_positive"] for each in (bundle, base)), atol=0.01
    )


def test_the_facts_describe_the_domains(source, bundle):
    facts = bundle.training
    assert facts.chosen_by == "holding out source domains"
    expected = pd.crosstab(source["domain"], source["label"], normalize="index")
    assert [domain.name for domain in facts.domains] == expected.index.tolist()
    assert_allclose([domain.label_frequencies for domain in facts.domains], expected, atol=1e-6)
    assert all(0.5 < d.held_out_accuracy < d.in_domain_accuracy < 1 for d in facts.domains)
    assert len({*facts.top_words[1]} & {*WORDS[220:240]}) > 2
    assert not {*facts.top_words[0]} & {*WORDS[220:240]}


def test_lists_with_no_domains_and_a_class_of_one_row(source):
    labels = ["None", *source["label"][1:]]
    with pytest.warns(ModaWarning, match="occur once.*'None'"):
        bundle = moda_jax.train(source["text"].tolist(), labels)
    assert bundle.classes == ("negative", "None", "positive")
    (domain,) = bundle.training.domains
    assert (domain.name, domain.held_out_accuracy) == ("all", None)
    assert domain.in_domain_accuracy > 0.7


def test_the_same_seed_gives_the_same_files_however_labels_are_typed(source, bundle_path, tmp_path):
    typed = source.rename(columns=str.upper)
    typed.loc[::7, "LABEL"] = typed["LABEL"].str.upper() + " "
    unlabelled = pd.DataFrame({"TEXT": ["no label here"] * 5, "DOMAIN": "other"})
    with pytest.warns(ModaWarning, match="5 of 905"):
        moda_jax.save(moda_jax.train(pd.concat([typed, unlabelled])), tmp_path)
    assert files_in(tmp_path) == files_in(bundle_path)


@pytest.mark.parametrize("values", [(0, 1), (False, True), (-0.5, 2.0), ("0", "1")])
def test_predictions_have_the_type_of_the_labels(source, values, tmp_path):
    labels = np.where(source["label"] == "positive", values[1], values[0])
    moda_jax.save(moda_jax.train(source["text"], labels, source["domain"]), tmp_path)
    assert (moda_jax.predict(tmp_path, source)["prediction"] == labels).mean() > 0.9


def test_a_bundle_holds_nothing_private(source, tmp_path):
    secrets = " jdoe@mailhost.org https://tracker.example/qq @handlename 555-867-5309 Fitzwilliam"
    table = source.copy()
    table.loc[:50, "text"] += secrets
    table.loc[60:61, "text"] += " zzrare"
    table.loc[70:79, "text"] = [f"Zzcopied text. http://t.example/{i}" for i in range(10)]
    moda_jax.save(moda_jax.train(table, exclude_terms=["fitzwilliam"]), tmp_path)
    everything = b"".join(files_in(tmp_path).values()).lower()
    for secret in (
        "jdoe",
        "mailh",
        "tracker",
        "handlen",
        "fitz",
        "zzra",
        "zzco",
        source["text"][99],
        str(tmp_path),
    ):
        assert secret.encode() not in everything
    assert "867" not in (tmp_path / "vocabulary.txt").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": "same"}, {}, "Every label is 'same'"),
        ({"label": None}, {}, "at least 6 labelled rows"),
        ({"label": np.arange(900)}, {}, "column of ids"),
        ({"domain": np.arange(900)}, {}, "column of ids"),
        ({"text": ""}, {}, "nothing to learn"),
        ({}, {"domain_column": "outlet"}, "no column 'outlet'"),
        ({}, {"recipe": "mine"}, "'best', 'paper'"),
        ({}, {"labels": ["a", "b"]}, "900 rows but 2 values"),
    ],
)
def test_bad_input_names_the_cause(source, change, options, message):
    with pytest.raises(ModaError, match=message):
        moda_jax.train(source.assign(**change), **options)


def test_a_label_that_may_mean_no_label_is_refused(source):
    with pytest.raises(ModaError, match="'NA' may be a class"):
        moda_jax.train(source.assign(label=source["label"].where(source.index % 5 > 0, "NA")))
