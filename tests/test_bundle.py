import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moda_jax
from moda_jax import ModaError
from tests.pretrained import publish

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = [f"{file.parent.name}/{file.stem}" for file in FIXTURES.glob("format-*/*.csv")]


@pytest.mark.filterwarnings("ignore:Rows that tie")
@pytest.mark.parametrize("name", sorted(SAVED))
def test_saved_bundles_open_whole_and_agree(name, tmp_path):
    """These were saved by a release. Never write them again."""
    publish(FIXTURES / "base", "fixtures/base")
    folder = FIXTURES / name
    expected = pd.read_csv(folder.with_suffix(".csv"))
    found = moda_jax.predict(folder, expected[["text", "score"]])
    added = expected.select_dtypes("float").columns.drop("score", errors="ignore")
    assert_allclose(found[added], expected[added], atol=1e-5)
    moda_jax.save(moda_jax.load(folder), tmp_path)
    before, after = (json.loads((each / "bundle.json").read_text()) for each in (folder, tmp_path))
    again = moda_jax.predict(tmp_path, expected[["text", "score"]])
    assert_allclose(again[added], expected[added], atol=1e-5)
    assert after["classes"] == before["classes"]
    for key in ("training", "adaptation"):
        assert (after[key] or {}).items() >= (before[key] or {}).items()


@pytest.mark.filterwarnings("ignore:Rows that tie")
def test_format_1_still_reads_entities_as_it_did():
    publish(FIXTURES / "base", "fixtures/base")
    expected = pd.read_csv(FIXTURES / "entities-in-format-1.csv")
    for name in expected.columns.drop("text"):
        found = moda_jax.predict(FIXTURES / "format-1" / name, expected["text"])
        assert_allclose(found["p_positive"], expected[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", ["format-1/sketched", "format-1/escaped", "format-2/escaped"])
def test_a_released_sketch_still_knows_its_texts(name):
    folder = FIXTURES / name
    rows = pd.read_csv(folder.with_suffix(".csv")).assign(label="positive")
    for seen in (rows[:70], rows[70:]):  # Those that trained it, and those that adapted it.
        with pytest.raises(ModaError, match="learned from"):
            moda_jax.evaluate(folder, seen)


@pytest.mark.parametrize("name", ["sentiment", "policy-topics"])
def test_a_released_bundle_works_by_name_beside_a_folder_of_that_name(name, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    texts = ["A wonderful new hospital and health insurance", "Terrible schools, awful teachers"]
    expected = {"sentiment": ["positive", "negative"], "policy-topics": ["Health", "Education"]}
    assert moda_jax.predict(name, texts)["prediction"].tolist() == expected[name]


def test_released_bundles_are_small_and_give_their_terms():
    folders = [each for each in (FIXTURES.parents[1] / "checkpoints").iterdir() if each.is_dir()]
    assert len(folders) == 6
    for folder in folders:
        assert sum(file.stat().st_size for file in folder.iterdir()) < 3e6
        assert "non-commercial" in moda_jax.load(folder.name).training.terms_of_use
        assert moda_jax.load(folder.name).trained_on


def test_a_folder_that_is_no_bundle(adapted, tmp_path):
    moda_jax.save(adapted, tmp_path)
    with pytest.raises(ModaError, match="not a bundle.*Did you mean"):
        moda_jax.load(tmp_path)
