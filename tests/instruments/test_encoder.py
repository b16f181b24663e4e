import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
import torch
import transformers
from numpy.testing import assert_allclose

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from moda_jax.instruments.encoder.model import load_base
from moda_jax.instruments.networks import network
from moda_jax.models.transformer import Transformer
from moda_jax.text.packing import pack
from moda_jax.training.networks.steps import under
from tests import corpora
from tests.pretrained import FAMILIES, WINDOW, pipeline_probabilities, publish, save_classifier

TEXTS = [" ".join(corpora.WORDS[count : 2 * count]) for count in (1, 5, 3, 8)] + ["", "Ünï 日本!"]


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    return save_classifier(request.param, tmp_path_factory.mktemp("family") / request.param)


def positive(bundle, texts):
    return moda_jax.predict(bundle, texts).iloc[:, -1].to_numpy()


def test_hidden_states_match_pytorch_padded_and_packed(folder):
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        TEXTS, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    model = load_base(folder).model
    windows = model.network.windows(model.subwords.numbers(pa.array(TEXTS))[0]).tokens
    for rows in ([[0], [1], [2], [3], [4], [5]], [[0, 1, 2], [3, 4, 5], [], [], [], []]):
        packed = pack(windows, rows, 128)[0]
        params = under("transformer/", model.params)
        found = network._apply(Transformer(model.architecture.config), params, packed)
        assert_allclose(found[packed.segments >= 0], states[batch["attention_mask"] > 0], atol=1e-4)


def test_a_classifier_is_taken_as_it_is_and_exported_with_its_adaptation(folder, target, tmp_path):
    assert_allclose(positive(folder, TEXTS), pipeline_probabilities(folder, TEXTS), atol=1e-5)
    adapted = moda_jax.adapt(folder, corpora.partly_labelled(target[:300], 60), method="refit")
    assert adapted.bundle.adapter.weights is not None
    moda_jax.save(moda_jax.export(adapted.bundle, "transformers"), tmp_path)
    assert_allclose(
        pipeline_probabilities(tmp_path, TEXTS), positive(adapted.bundle, TEXTS), atol=1e-4
    )


def test_an_export_remembers_that_it_has_seen_labels(frozen, target, tmp_path):
    rows = corpora.partly_labelled(target[:300], 60)
    with pytest.warns(ModaWarning, match="leaves them out"):
        moda_jax.save(
            moda_jax.export(moda_jax.adapt(frozen, rows).bundle, "transformers"), tmp_path
        )
    assert "leaves them out" in (tmp_path / "MODA.md").read_text()
    assert "moda adapt" not in (tmp_path / "MODA.md").read_text()
    with pytest.raises(ModaError, match="would flatter it"):
        moda_jax.adapt(tmp_path, rows)


def test_a_folder_that_hides_an_owner_is_named(frozen, tmp_path, monkeypatch):
    (tmp_path / "someone").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModaError, match="write someone/tiny-bert@main"):
        moda_jax.load("someone/tiny-bert")
    assert moda_jax.load("someone/tiny-bert@main").classes == ("NEGATIVE", "POSITIVE")


def test_a_frozen_model_of_any_family_exports(folder, tmp_path):
    rows = corpora.source_rows(40, classes=("a", "b", "c"))
    bundle = moda_jax.train(rows, model="frozen", base=folder, max_terms=0)
    moda_jax.save(moda_jax.export(bundle, "transformers"), tmp_path)
    assert_allclose(pipeline_probabilities(tmp_path, TEXTS), positive(bundle, TEXTS), atol=1e-4)


def test_a_frozen_bundle_names_its_base_and_adapts(frozen, target, tmp_path):
    result = moda_jax.adapt(frozen, corpora.partly_labelled(target))
    truth = (result.predictions["prediction"] == target["label"]).mean()
    assert result.estimates["accuracy"]["low"] < truth < result.estimates["accuracy"]["high"]
    assert truth > (moda_jax.predict(frozen, target)["prediction"] == target["label"]).mean() + 0.05
    moda_jax.save(result.bundle, tmp_path)
    assert (tmp_path / "arrays.safetensors").stat().st_size < 200_000  # No copy of the base.
    assert frozen.instrument.origin.base.revision in (tmp_path / "README.md").read_text()
    assert_allclose(positive(tmp_path, TEXTS), positive(result.bundle, TEXTS), atol=1e-6)
    assert_allclose(positive(pickle.loads(pickle.dumps(frozen)), TEXTS), positive(frozen, TEXTS))


def test_a_base_from_a_folder_is_copied_and_no_path_is_kept(tiny_bert, tmp_path):
    base = shutil.copytree(tiny_bert, tmp_path / "secret-project")
    moda_jax.save(moda_jax.load(base), tmp_path / "bundle")
    shutil.rmtree(base)
    assert all(
        b"secret-project" not in file.read_bytes() for file in (tmp_path / "bundle").iterdir()
    )
    assert_allclose(positive(tmp_path / "bundle", TEXTS), positive(tiny_bert, TEXTS), atol=1e-6)


def test_a_long_text_is_the_mean_of_its_windows_unless_cut(tiny_bert):
    halves = [" ".join(corpora.WORDS[start : start + WINDOW - 2]) for start in (0, 100)]
    texts, model = pa.array([*halves, " ".join(halves)]), load_base(tiny_bert).model
    first, second, whole = model.network.features(texts).values
    assert_allclose(whole, (first + second) / 2, atol=1e-5)
    assert_allclose(replace(model, cut=True).network.features(texts).values[2], first, atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "bias", "finetune"])
def test_adapt_reads_each_unlabelled_text_once(tiny_bert, target, texts_read, method):
    rows = corpora.partly_labelled(target[:200], 20)
    rows.loc[rows["label"].isna() & (rows.index > 150), "text"] = "a repeated text"
    moda_jax.adapt(tiny_bert, rows, method=method)
    assert {texts_read.count(text) for text in rows["text"][rows["label"].isna()]} == {1}


def test_compilations_and_remembered_texts_are_capped(tiny_bert, monkeypatch):
    monkeypatch.setattr("moda_jax.instruments.encoder.model.REMEMBERED_BYTES", 10 * 50 * 4)
    model, rng = load_base(tiny_bert).model, np.random.default_rng(0)
    before = network._apply._cache_size()
    for count in (1, 7, 60, 200):
        texts = [" ".join(rng.choice(corpora.WORDS, rng.integers(0, 150))) for _ in range(count)]
        model.network.features(pa.array(texts))
    assert network._apply._cache_size() - before <= len(model.network.layout.row_lengths)
    assert len(model.network._memory._recent) == 10


def test_bfloat16_changes_little(tiny_bert, target, monkeypatch):
    exact = positive(tiny_bert, target["text"])
    monkeypatch.setenv("MODA_PRECISION", "bfloat16")
    assert 0 < abs(positive(tiny_bert, target["text"]) - exact).max() < 0.01


def test_pytorch_is_not_needed(tiny_bert):
    code = "import sys; sys.modules['torch'] = None; import moda_jax; "
    code += f"print(moda_jax.predict({str(tiny_bert)!r}, [{TEXTS[1]!r}]).iloc[0, -1])"
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    assert float(printed) == pytest.approx(positive(tiny_bert, TEXTS)[1], abs=1e-5)


def test_old_names_and_half_precision_load(tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, tmp_path, dirs_exist_ok=True)
    arrays = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value.astype(
            "bfloat16"
        )
        for name, value in safetensors.numpy.load_file(tiny_bert / "model.safetensors").items()
    }
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    assert_allclose(positive(tmp_path, TEXTS), positive(tiny_bert, TEXTS), atol=0.01)


@pytest.mark.parametrize(
    ("settings", "removed", "message"),
    [
        ({"model_type": "deberta-v2"}, "", "architecture 'deberta-v2'.*'roberta'"),
        ({"position_embedding_type": "relative_key"}, "", "'bert' with relative_key"),
        ({"hidden_act": "swish"}, "", "swish"),
        ({"architectures": ["BertForTokenClassification"]}, "", "not a classifier.*--model=frozen"),
        ({"problem_type": "multi_label_classification"}, "", "not a classifier"),
        ({"num_hidden_layers": 3}, "", "incomplete"),
        ({"intermediate_size": 9}, "", "damaged"),
        ({}, "model.safetensors", "has no model.safetensors"),
        ({}, "tokenizer.json", "tokenizer"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(tiny_bert, tmp_path, settings, removed, message):
    shutil.copytree(tiny_bert, tmp_path / "model", ignore=lambda *_: [removed])
    config = tmp_path / "model" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    with pytest.raises(ModaError, match=message):
        moda_jax.load(tmp_path / "model")


def test_offline_the_message_names_the_model_and_the_fix(moda, source):
    source.to_csv("rows.csv")
    for flags in ("train --model=frozen --base=nobody/nothing", "predict --bundle=nobody/nothing"):
        run = moda(f"{flags} --data=rows.csv --out=out.csv")
        assert run.status == 2
        assert "nobody/nothing" in run.err
        assert "Connect once" in run.err


def test_a_bundle_loads_from_the_hub(bundle_path):
    name = publish(bundle_path, "someone/bundle")
    assert_allclose(positive(name, TEXTS), positive(bundle_path, TEXTS))


@pytest.mark.parametrize("name", ["../model", "/etc/model", "a/b/c", "a/b@c"])
def test_a_bundle_cannot_name_a_path_as_its_base(frozen, name):
    stored = frozen.stored()
    stored.metadata["instrument"]["origin"]["base"]["name"] = name
    with pytest.raises(ValueError, match="no commit of a hub model"):
        moda_jax.Bundle.restore(stored)
