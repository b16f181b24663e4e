from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import moda_jax
from moda_jax import ModaError
from moda_jax.instruments.encoder.model import load_base
from moda_jax.pretrained.families import WORDS
from moda_jax.runtime import checkpoints
from moda_jax.training.networks import run, steps
from tests import corpora
from tests.pretrained import pipeline_probabilities


@pytest.fixture(scope="module")
def tuned(source, tiny_bert):
    return moda_jax.train(source, model="encoder", base=tiny_bert, epochs=8)


def accuracy(bundle, rows):
    return moda_jax.evaluate(bundle, rows)["accuracy"]["estimate"]


def test_fine_tuning_learns_and_leaves_the_word_table_alone(tuned, tiny_bert, tmp_path):
    rows = corpora.source_rows(200, seed=1)
    assert accuracy(tuned, rows) > 0.62
    assert_array_equal(tuned.instrument.own.params[WORDS], load_base(tiny_bert).model.params[WORDS])
    moda_jax.save(tuned, tmp_path / "bundle")
    moda_jax.save(moda_jax.export(tmp_path / "bundle", "transformers"), tmp_path / "exported")
    expected = moda_jax.predict(tuned, rows[:5])["p_positive"]
    assert_allclose(
        pipeline_probabilities(tmp_path / "exported", rows["text"][:5]), expected, atol=1e-4
    )


def test_a_killed_run_resumes_to_the_same_weights(tuned, source, tiny_bert, tmp_path, monkeypatch):
    calls = []

    def counted(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 8:
            raise KeyboardInterrupt
        return steps.take_steps(*arguments)

    monkeypatch.setattr(run, "take_steps", counted)
    monkeypatch.setattr(checkpoints.SaveTimer, "is_due", lambda _: len(calls) in (3, 7))
    compiled = steps.take_steps._cache_size()
    options = {"model": "encoder", "base": tiny_bert, "epochs": 8, "checkpoints": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        moda_jax.train(source, **options)
    resumed = moda_jax.train(source, **options)
    assert resumed.training == tuned.training
    for name, expected in tuned.stored().arrays.items():
        assert_array_equal(resumed.stored().arrays[name], expected)
    assert steps.take_steps._cache_size() == compiled

    with_resuming, calls[:] = len(calls), [0] * 8
    moda_jax.train(source.assign(text=source["text"] + " "), **options | {"checkpoints": None})
    assert with_resuming == len(calls) - 8 + 1  # Only the call that was killed is made twice.

    calls[:] = [0] * 8
    moda_jax.train(source, **options | {"epochs": 1})
    assert sum(calls) > 20  # Other settings start afresh.


def test_domain_fine_tuning_gains_and_says_so_honestly(tuned, target, tmp_path):
    result = moda_jax.adapt(tuned, corpora.partly_labelled(target), method="finetune")
    truth = (result.predictions["prediction"] == target["label"]).mean()
    assert result.estimates["accuracy"]["low"] < truth < result.estimates["accuracy"]["high"]
    assert truth > accuracy(tuned, target) + 0.05
    moda_jax.save(result, tmp_path)
    rest = result.predictions[result.predictions["labelled"] == 0]
    found = moda_jax.predict(tmp_path / "bundle", rest["text"].tolist())
    assert_allclose(found["p_positive"], rest["p_positive"], atol=1e-5)
    with pytest.raises(ModaError, match="Adapt the producer's bundle"):
        moda_jax.adapt(tmp_path / "bundle", corpora.partly_labelled(target))
    with pytest.raises(ModaError, match="needs 10 labels"):
        moda_jax.adapt(tuned, target["text"], method="finetune")


def test_fine_tuning_on_random_labels_is_measured_at_chance(tuned, target):
    labels = np.random.default_rng(0).choice(["negative", "positive"], len(target))
    rows = corpora.partly_labelled(target.assign(label=labels))
    assert moda_jax.adapt(tuned, rows, method="finetune").estimates["accuracy"]["low"] < 0.5


def test_fine_tuning_takes_the_prior_and_measures_whole_texts(tiny_bert, target):
    rows = corpora.partly_labelled(target[:200], 20).assign(text=target["text"][0])
    options = {"method": "finetune", "exclude_terms": [target["text"][0]]}
    result = moda_jax.adapt(tiny_bert, rows, prior={"positive": 0.95}, **options)
    probabilities = result.predictions.groupby("labelled")["p_POSITIVE"].mean()
    assert probabilities[0] > 0.6
    assert probabilities[1] == pytest.approx(probabilities[0], abs=0.01)


def test_a_damaged_checkpoint_is_named(tmp_path):
    saved = checkpoints.Checkpoints(tmp_path / "run")
    saved.save_tree("state", {"values": np.ones(3)})
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        file.write_bytes(b"")
    with pytest.raises(ModaError, match="Delete that folder"):
        saved.load_tree("state", {"values": np.ones(3)})


def test_fusion_before_a_fixed_encoder_moves_only_the_word_table(source, tiny_bert, tmp_path):
    bundle = moda_jax.train(source, model="encoder", base=tiny_bert, fusion="fixed", epochs=2)
    before, after = load_base(tiny_bert).model.params, bundle.instrument.own.params
    assert [name for name in before if not np.array_equal(before[name], after[name])] == [WORDS]
    alpha, beta = bundle.instrument.origin.fusion
    assert beta != 0
    assert_allclose(after[WORDS][1400], alpha * before[WORDS][1400])  # The data lacks this word.
    moda_jax.save(bundle, tmp_path)
    assert f"| beta | {beta:.4f} |" in (tmp_path / "README.md").read_text()


def test_the_command_estimates_its_time_and_clears_its_checkpoints(
    moda, source, tiny_bert, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpoints, "_FEWEST_SECONDS", 0)
    source.to_csv("rows.csv")
    done = moda(f"train --data=rows.csv --model=encoder --base={tiny_bert} --epochs=1 --out=b")
    assert "Training will take up to about" in done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "rows.csv"]
    assert moda("export --bundle=b --format=transformers --out=exported").status == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"base": "x"}, "takes no --base. That is for 'frozen', 'encoder'"),
        ({"model": "encoder", "dsnorm": True}, "takes no --dsnorm"),
        ({"model": "encoder", "epochs": 0}, "--epochs cannot be 0"),
        ({"model": "cnn"}, "needs --vectors"),
        ({"model": "cnn", "vectors": "x", "fusion": "some"}, "--fusion cannot be"),
    ],
)
def test_flags_that_do_not_fit_the_model_are_refused(source, flags, message):
    with pytest.raises(ModaError, match=message):
        moda_jax.train(source, **flags)
