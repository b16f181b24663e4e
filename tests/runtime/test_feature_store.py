import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import moda_jax
from moda_jax import ModaError
from moda_jax.instruments.networks.memory import Memory
from moda_jax.runtime import feature_store
from moda_jax.runtime.feature_store import store_features, store_folder, stored_features
from tests.corpora import partly_labelled


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MODA_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MODA_FEATURES_GB", raising=False)


def batch(number, count=100):
    rng = np.random.default_rng(number)
    return {rng.bytes(16): rng.bytes(3000) for _ in range(count)}


def in_new_process(monkeypatch):
    monkeypatch.setattr(feature_store, "_STARTED", feature_store.time.time())


def test_every_command_shares_what_another_has_read(target, tiny_bert, texts_read):
    table = target[:300].assign(label=None)
    sheet = moda_jax.sample(table, 40).rows
    sheet["label"] = target["label"].to_numpy()[sheet["row_id"] - 1]
    moda_jax.sample(table, 60, extend=sheet, targeted=True, base=tiny_bert)
    first = len(texts_read)
    result = moda_jax.adapt(data=table, labels=sheet, base=tiny_bert)
    moda_jax.predict(result.bundle, table)
    assert first == len(texts_read) == len({*texts_read})
    assert {*table["text"]} <= {*texts_read}


def test_a_stopped_run_picks_up_and_gives_the_same_result(
    target, tiny_bert, texts_read, monkeypatch
):
    monkeypatch.setattr("moda_jax.instruments.networks.network._BATCH_SIZE", 16)
    rows = target[:400].drop_duplicates("text")
    whole = moda_jax.predict(tiny_bert, rows)
    shutil.rmtree(store_folder())
    texts_read.clear()
    batches = moda_jax.predict_batches(tiny_bert, rows)
    next(batches)
    batches.close()
    assert 0 < len(texts_read) < len(rows)
    assert_array_equal(moda_jax.predict(tiny_bert, rows)["p_POSITIVE"], whole["p_POSITIVE"])
    assert len(texts_read) == len(rows)


def test_other_weights_or_another_precision_share_nothing(
    target, tiny_bert, texts_read, tmp_path, monkeypatch
):
    from tests.pretrained import save_classifier

    folder = shutil.copytree(tiny_bert, tmp_path / "model")
    moda_jax.predict(tiny_bert, ["one text"])
    moda_jax.predict(folder, ["one text"])
    assert len(texts_read) == 1
    moda_jax.predict(save_classifier("bert", folder, spread=0.2), ["one text"])
    monkeypatch.setenv("MODA_PRECISION", "bfloat16")
    moda_jax.predict(folder, ["one text"])
    assert len(texts_read) == 3


def test_only_the_owner_can_read_it_and_it_holds_no_text(target, tiny_bert):
    moda_jax.adapt(tiny_bert, partly_labelled(target[:100], 20), method="bias")
    [file] = store_folder().iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]
    assert not any(text.encode() in file.read_bytes() for text in target["text"][:100])


def test_the_cap_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("MODA_FEATURES_GB", "0.0014")
    for number in range(3):
        store_features(batch(number))
    in_new_process(monkeypatch)
    assert stored_features([*batch(0)]) == batch(0)
    store_features(batch(3))
    assert [len(stored_features([*batch(n)])) for n in range(4)] == [100, 0, 100, 100]
    assert (store_folder() / "features.sqlite").stat().st_size <= 1.4e6


def test_a_table_larger_than_the_cap_keeps_its_start(monkeypatch):
    monkeypatch.setenv("MODA_FEATURES_GB", "0.0014")
    for _ in range(2):
        in_new_process(monkeypatch)
        for number in range(6):
            if not stored_features([*batch(number)]):
                store_features(batch(number))
    assert [len(stored_features([*batch(n)])) for n in range(6)] == [100] * 3 + [0] * 3


@pytest.mark.parametrize("seed", range(12))
def test_damage_never_changes_a_feature(seed):
    texts = pa.array([str(n) for n in range(200)])

    def compute(new):
        return np.array(new.to_pylist(), float)[:, None] + np.arange(300)

    def rows():
        return Memory(300, 0, b"model").rows(texts, compute)

    rng, expected, path = np.random.default_rng(seed), rows(), store_folder() / "features.sqlite"
    content = np.frombuffer(path.read_bytes(), np.uint8).copy()
    places = rng.integers(0, [100, len(content)][seed % 2], [5, 3000][seed % 2])
    content[places] = rng.integers(0, 256, len(places))
    (own := path.with_name("mine.csv")).touch()
    path.write_bytes(content[: rng.integers(len(content))] if seed > 8 else content)
    for _ in range(3):
        assert_array_equal(rows(), expected)
    assert len(Memory(300, 0, b"model").new(texts)) == 0
    assert own.exists()


def test_it_can_be_deleted_turned_off_or_out_of_reach(tmp_path, monkeypatch):
    store_features(batch(0))
    shutil.rmtree(store_folder())
    assert not stored_features([*batch(0)])
    shutil.rmtree(store_folder())
    monkeypatch.setenv("MODA_FEATURES_GB", "0")
    store_features(batch(0))
    assert not store_folder().exists()
    monkeypatch.setenv("MODA_FEATURES_GB", "1")
    store_folder().write_text("A file in its way.")
    store_features(batch(0))
    assert not stored_features([*batch(0)])
    monkeypatch.setenv("MODA_FEATURES_GB", "4GB")
    with pytest.raises(ModaError, match="MODA_FEATURES_GB cannot be '4GB'"):
        store_features(batch(0))


def test_several_writers_lose_nothing():
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(store_features, map(batch, range(8)))]
    assert all(stored_features([*batch(n)]) == batch(n) for n in range(8))
