import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import moda_jax
from moda_jax import ModaError
from moda_jax.instruments.words import ALPHA, BETA, DOMAIN
from moda_jax.training.vectors.generic import generic_vectors
from tests import corpora


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    return corpora.random_vectors(tmp_path_factory.mktemp("vectors") / "generic.vec")


@pytest.fixture(scope="module")
def cnn(source, vectors):
    return moda_jax.train(source, model="cnn", vectors=vectors)


def accuracy(bundle):
    return moda_jax.evaluate(bundle, corpora.source_rows(200, seed=1))["accuracy"]["estimate"]


def positive(bundle, texts):
    return moda_jax.predict(bundle, list(texts))["p_positive"].to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "average", "recipe": "paper"},
        {"model": "bilstm", "head": "gr", "epochs": 6},
        {"model": "cnn", "head": "dr", "fusion": "none"},
    ],
)
@pytest.mark.filterwarnings("ignore:Rows that tie")
def test_a_network_learns_and_scores_a_row_alone_as_in_a_batch(options, source, vectors, tmp_path):
    bundle = moda_jax.train(source, vectors=vectors, **options)
    assert accuracy(bundle) > 0.68
    texts = [*source["text"][:9], "", "unknown words", " ".join(source["text"][:40])]
    together = positive(bundle, texts)
    moda_jax.save(bundle, tmp_path)
    saved = moda_jax.load(tmp_path)
    assert_allclose([positive(saved, [text])[0] for text in texts], together, atol=1e-5)


def test_the_card_shows_what_alpha_and_beta_learned(cnn, tmp_path):
    alpha, beta = (cnn.instrument.params[name] for name in (ALPHA, BETA))
    assert (alpha, beta) != (1, 0.5)
    moda_jax.save(cnn, tmp_path)
    assert f"| alpha | {alpha:.4f} |\n| beta | {beta:.4f} |" in (tmp_path / "README.md").read_text()


def test_a_fixed_encoder_is_the_plain_models(source, vectors):
    plain, fixed = (
        moda_jax.train(source, model="cnn", vectors=vectors, fusion=fusion, epochs=3).instrument
        for fusion in ("none", "fixed")
    )
    assert_array_equal(fixed.params["encoder/kernel"], plain.params["encoder/kernel"])
    assert fixed.params[BETA] != 0


def test_only_words_of_three_texts_are_learned_and_unlabelled_texts_count(source, vectors):
    added = [f"{word} secret" for word in ("rt", "via", "!")] + [
        f"{w} jargon" for w in corpora.WORDS[:3]
    ]
    rows = pd.concat([source, pd.DataFrame({"text": added})], ignore_index=True)
    excluded = [corpora.WORDS[5]]
    instrument = moda_jax.train(
        rows, model="average", vectors=vectors, exclude_terms=excluded
    ).instrument
    words = instrument.words.to_pylist()
    assert words == sorted({*corpora.WORDS, "jargon"} - {*excluded})
    assert instrument.params[DOMAIN][words.index("jargon")].any()


def test_a_consumer_can_rebuild_the_domain_vectors(cnn, bundle, target, tmp_path):
    rows = corpora.partly_labelled(target)
    result = moda_jax.adapt(cnn, rows, rebuild_vectors=True)
    own_word = cnn.instrument.words.to_pylist().index(corpora.WORDS[700])
    assert not cnn.instrument.params[DOMAIN][own_word].any()
    assert result.bundle.instrument.rebuilt[own_word].any()
    moda_jax.save(result, tmp_path)
    rest = result.predictions[result.predictions["labelled"] == 0]
    assert_allclose(positive(tmp_path / "bundle", rest["text"]), rest["p_positive"], atol=1e-5)
    again, fresh = (moda_jax.adapt(each, rows).estimates for each in (tmp_path / "bundle", cnn))
    assert again["accuracy"] == pytest.approx(fresh["accuracy"])
    with pytest.raises(ModaError, match="no domain vectors"):
        moda_jax.adapt(bundle, rows, rebuild_vectors=True)


def test_a_word_network_can_be_fine_tuned(cnn, target):
    result = moda_jax.adapt(cnn, corpora.partly_labelled(target), method="finetune")
    truth = (result.predictions["prediction"] == target["label"]).mean()
    assert result.estimates["accuracy"]["low"] < truth < result.estimates["accuracy"]["high"]


def test_an_encoders_input_embeddings_serve_as_vectors(tiny_bert):
    table = safetensors.numpy.load_file(tiny_bert / "model.safetensors")
    table = table["bert.embeddings.word_embeddings.weight"]
    found = generic_vectors(tiny_bert, pa.array([corpora.WORDS[9], "日本"]), first=2)
    assert found.words.to_pylist() == corpora.WORDS[[0, 1, 9]].tolist()
    assert_allclose(found.values, table[np.array([0, 1, 9]) + 5] - table.mean(0), atol=1e-6)
