import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import moda_jax
from moda_jax import Bundle, ModaError
from moda_jax.io.bundle_folder import read_bundle_folder, write_bundle_folder
from moda_jax.report.card import model_card

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"
READ_FILES = ["bundle.json", "vocabulary.txt", "arrays.safetensors"]
ROWS = {"text": ["some words", ""], "score": [0.3, 0.9]}


@pytest.fixture
def folder(tmp_path):
    moda_jax.save(moda_jax.load(RELEASED / "linear"), tmp_path / "bundle")
    return tmp_path / "bundle"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("arrays.safetensors", lambda content: content[:-9], "safetensors does not match"),
        ("arrays.safetensors", lambda _: b"version https://git-lfs.github.com/", "git lfs pull"),
        ("vocabulary.txt", lambda content: b"x" + content, "txt does not match"),
        ("bundle.json", lambda content: content[:50], "cut short"),
        ("bundle.json", lambda _: b"[]", "not a JSON object"),
        ("bundle.json", lambda _: b'{"a":' * 100_000, "damaged"),
        ("bundle.json", lambda _: b'{"name": "another tool"}', "not a Moda bundle"),
        ("bundle.json", lambda content: content.replace(b'version": 3', b'version": 4'), "Upgrade"),
        (
            "bundle.json",
            lambda content: content.replace(b"tfidf", b"binary"),
            "json does not match",
        ),
        ("bundle.json", lambda content: content.replace(b'.json"', b'.jsom"'), "does not match"),
    ],
)
def test_a_changed_file_is_refused_with_the_cause(folder, name, change, message):
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(ModaError, match=message):
        moda_jax.load(folder)


def test_other_spacing_and_line_ends_are_no_change(folder):
    metadata = json.loads((folder / "bundle.json").read_text())
    (folder / "bundle.json").write_text(json.dumps(metadata, sort_keys=True), "utf-8-sig")
    terms = folder / "vocabulary.txt"
    terms.write_bytes(terms.read_bytes().replace(b"\n", b"\r\n"))
    assert moda_jax.predict(folder, ROWS).equals(moda_jax.predict(RELEASED / "linear", ROWS))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights", lambda array: array * np.nan, "'weights' holds values that are not finite"),
        ("intercepts", lambda array: array + np.inf, "not finite"),
        ("term_weights", lambda array: array.astype(bool), "type bool"),
        ("weights", lambda array: array.astype(np.int32), "type int32"),
        ("weights", lambda array: array[:, :, :1], "do not fit"),
        ("adapter.features", lambda array: array - 10**6, "positions"),
        ("adapter.features", lambda array: array.astype(np.float32), "positions"),
        ("adapter.features", lambda array: array + 10**9, "out of bounds"),
        ("adapter.weights", lambda array: array[:1], "do not fit"),
        ("adapter.scale", None, "lacks 'adapter.scale'"),
    ],
)
def test_wrong_arrays_are_refused_even_with_right_checksums(tmp_path, name, change, message):
    stored = moda_jax.load(RELEASED / "linear").stored()
    array = stored.arrays.pop(name)
    if change:
        stored.arrays[name] = change(array)
    write_bundle_folder(tmp_path, stored, "")
    with pytest.raises(ModaError, match=message):
        moda_jax.load(tmp_path)


@pytest.mark.parametrize("name", READ_FILES)
def test_only_regular_files_inside_the_folder_are_read(folder, tmp_path, name):
    (folder / name).rename(folder / "inside")
    (folder / name).symlink_to("inside")
    (tmp_path / "link").symlink_to(folder)
    assert moda_jax.load(tmp_path / "link").classes == ("negative", "positive")

    (folder / "inside").rename(tmp_path / "outside")
    (folder / "inside").symlink_to("../outside")
    with pytest.raises(ModaError, match=f"{name} is a link that leaves"):
        moda_jax.load(folder)
    assert read_bundle_folder(folder, Bundle.restore, allow_links=True).adapter is not None

    (folder / name).unlink()
    with pytest.raises(ModaError, match=f"{name} is missing|has no {name}"):
        moda_jax.load(folder)
    os.mkfifo(folder / name)
    with pytest.raises(ModaError, match=f"{name} is not a regular file"):
        read_bundle_folder(folder, Bundle.restore, allow_links=True)


def test_arrays_keep_their_shapes_and_are_as_readable_as_the_other_files(tmp_path):
    arrays = {"view": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(2.0)}
    stored = moda_jax.load(RELEASED / "columns").stored()._replace(arrays=arrays)
    write_bundle_folder(tmp_path, stored, "")
    content = (tmp_path / "arrays.safetensors").read_bytes()
    for name, array in safetensors.numpy.load(content).items():
        assert_array_equal(array, arrays[name], strict=True)
    assert hashlib.sha256(content).hexdigest() in (tmp_path / "bundle.json").read_text()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ["a", "b", "c"]}, "do not fit"),
        ({"classes": ["a", "A"]}, "two have the same"),
        ({"label_type": "number"}, "damaged"),
        ({"instrument": {"names": ["score"], "answers": ["a"]}}, "do not fit their answers"),
    ],
)
def test_wrong_metadata_is_refused_even_with_right_checksums(tmp_path, change, message):
    stored = moda_jax.load(RELEASED / "columns").stored()
    write_bundle_folder(tmp_path, stored._replace(metadata=stored.metadata | change), "")
    with pytest.raises(ModaError, match=message):
        moda_jax.load(tmp_path)


WORDS = ["", "linear", "columns", "number", "boolean", "paper", "positive", "\ud800", "score"]
SCALARS = st.sampled_from([None, True, 0, -1, 1, 2**70, 0.5, 1e308, float("nan"), *WORDS])
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.sampled_from(WORDS), SCALARS)


def places_in(value):
    for key in value if isinstance(value, dict) else range(min(len(value), 2)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(max_examples=150)
@given(st.sampled_from(["linear", "lexicon", "columns"]), st.data())
def test_any_metadata_gives_a_working_bundle_or_an_error(tmp_path_factory, name, data):
    """The released bundles have no checksum of their metadata, so each change is read."""
    folder = tmp_path_factory.getbasetemp() / f"changed-{name}"
    shutil.copytree(RELEASED / name, folder, dirs_exist_ok=True)
    metadata = json.loads((folder / "bundle.json").read_text())
    places = list(places_in(metadata))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    parent[key] = data.draw(VALUES)
    if data.draw(st.integers(0, 9)) == 9:
        del parent[key]
    (folder / "bundle.json").write_text(json.dumps(metadata))
    with suppress(ModaError):
        bundle = moda_jax.load(folder)
        assert "Model card" in model_card(bundle)
        found = moda_jax.predict(bundle, ROWS)
        assert_allclose(found.filter(regex="^p_").sum(axis=1), 1, atol=1e-5)
