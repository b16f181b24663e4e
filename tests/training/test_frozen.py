"""A frozen model's layer, its words, and a sentence-embedding model's own settings."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

import moda_jax
from moda_jax.instruments.encoder.model import View, load_base
from moda_jax.pretrained.sentence_models import sentence_settings
from tests import corpora
from tests.pretrained import pipeline_probabilities

PREFIX = f"{corpora.WORDS[5]} {corpora.WORDS[6]} "
TEXTS = corpora.domain_rows("tweets", 6)["text"].tolist()


@pytest.fixture
def sentence_model(tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "model")
    (folder / "1_Pooling").mkdir()
    for name, settings in {
        "1_Pooling/config.json": {
            "pooling_mode_cls_token": True,
            "pooling_mode_mean_tokens": False,
        },
        "sentence_bert_config.json": {"max_seq_length": 40},
        "config_sentence_transformers.json": {"prompts": {"a": PREFIX}, "default_prompt_name": "a"},
    }.items():
        (folder / name).write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_each_layer_is_that_of_transformers(tiny_bert, pooling):
    inputs = transformers.AutoTokenizer.from_pretrained(tiny_bert)(
        PREFIX + TEXTS[0], return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(tiny_bert)(
            **inputs, output_hidden_states=True
        )
    expected = [
        each[0].mean(0) if pooling == "mean" else each[0, 0] for each in states.hidden_states[1:]
    ]
    for layers in ((1,), (1, 2)):
        model = load_base(tiny_bert).viewed(View(layers, pooling, None, PREFIX))
        found = model.network.features(pa.array(TEXTS)).values[0]
        assert_allclose(found, np.concatenate(expected[: len(layers)]), atol=1e-4)


def test_the_settings_are_followed_saved_and_exported(sentence_model, tmp_path):
    assert sentence_settings(sentence_model) == ("first", 40, PREFIX)
    bundle = moda_jax.train(
        corpora.source_rows(40), model="frozen", base=sentence_model, max_terms=0
    )
    assert bundle.instrument.model.architecture.window == 40
    moda_jax.save(bundle, tmp_path / "bundle")
    moda_jax.save(moda_jax.export(bundle, "transformers"), tmp_path / "exported")
    expected = moda_jax.predict(bundle, TEXTS)["p_positive"]
    assert_allclose(pipeline_probabilities(tmp_path / "exported", TEXTS), expected, atol=1e-3)
    for name in ("bundle", "exported"):
        assert_allclose(moda_jax.predict(tmp_path / name, TEXTS)["p_positive"], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "prefix"), [("multilingual-e5-base", "query: "), ("phase5-small", "")]
)
def test_e5_gets_the_prefix_that_its_card_asks_for(tiny_bert, tmp_path, name, prefix):
    assert sentence_settings(shutil.copytree(tiny_bert, tmp_path / name)) == ("mean", None, prefix)


def test_a_layer_that_destroys_the_text_is_not_chosen_or_kept(tiny_bert, source, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_bert)
    model.bert.encoder.layer[1].output.LayerNorm.weight.data[1:] = 0
    model.save_pretrained(shutil.copytree(tiny_bert, tmp_path / "spoiled"))
    bundle = moda_jax.train(source, model="frozen", base=tmp_path / "spoiled", max_terms=0)
    assert bundle.training.chosen.startswith("layer 1 of 2")
    assert not any("layer_1" in name for name in bundle.stored().arrays)


def test_words_help_and_score_zero_on_average(frozen, source, target):
    words = frozen.instrument.words.read(pa.array(source["text"].tolist())).scores
    assert_allclose(words.mean(0), 0, atol=1e-3)
    assert "from words" in frozen.training.chosen
    assert moda_jax.evaluate(frozen, target)["accuracy"]["low"] > 0.78
