from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.io.tables import reading as tables

TEXTS = ["short", "é" * 100, "é" * 101]
REFUSAL = "Row 3 holds over 200 bytes in 'text', the limit for one document"


@pytest.fixture
def _low_limit(monkeypatch):
    monkeypatch.setattr(tables, "MOST_DOCUMENT_BYTES", 200)


@pytest.mark.parametrize(
    "kind", ["csv", "tsv.gz", "json", "jsonl", "parquet", "xlsx", "dta", "sav", "txt", "parts"]
)
def test_too_long_a_document_in_a_file(bundle, tmp_path, kind, request):
    path = tmp_path if kind in ("txt", "parts") else tmp_path / f"rows.{kind}"
    for number, text in enumerate(TEXTS):
        if kind == "txt":
            (path / f"{number}.txt").write_text(text, "utf-8")
        elif kind == "parts":
            moda_jax.save(pd.DataFrame({"text": [text]}), path / f"{number}.parquet")
    if path != tmp_path:
        moda_jax.save(pd.DataFrame({"text": TEXTS, "other": "x" * 201}), path)
    request.getfixturevalue("_low_limit")
    with pytest.raises(ModaError, match=REFUSAL):
        moda_jax.predict(bundle, path)


@pytest.mark.parametrize(
    "data",
    [TEXTS, np.array(TEXTS), pd.Series(TEXTS, dtype="category"), pa.table({"text": TEXTS})],
    ids=lambda data: type(data).__name__,
)
@pytest.mark.usefixtures("_low_limit")
def test_too_long_a_document_in_memory(bundle, data):
    for verb in (moda_jax.predict, moda_jax.adapt, moda_jax.evaluate):
        with pytest.raises(ModaError, match=REFUSAL):
            verb(bundle, data)
    for verb in (moda_jax.train, moda_jax.sample):
        with pytest.raises(ModaError, match=REFUSAL):
            verb(data)


def test_an_id_column_is_refused_before_any_text_is_read(bundle, target, monkeypatch):
    rows = target[:300].assign(id=range(300), answer=np.arange(300) % 2)

    class TextWasReadError(Exception):
        pass

    def refuse(*_):
        raise TextWasReadError

    monkeypatch.setattr("moda_jax.text.tokens.words_of_pieces", refuse)
    for attempt in (moda_jax.train, partial(moda_jax.adapt, bundle)):
        with pytest.raises(TextWasReadError):
            attempt(rows)
    attempts = [
        lambda: moda_jax.train(rows, label_column="id"),
        lambda: moda_jax.train(rows, domain_column="id"),
        lambda: moda_jax.sample(rows, by="id"),
        lambda: moda_jax.adapt(bundle, rows, by="id"),
        lambda: moda_jax.adapt(None, rows, prediction_column="id"),
        lambda: moda_jax.adapt(None, rows, prediction_column="answer", label_column="id"),
    ]
    for attempt in attempts:
        with pytest.raises(ModaError, match="looks like a column of ids"):
            attempt()
    for verb in (moda_jax.adapt, moda_jax.evaluate):
        with pytest.raises(ModaError, match="295 more are not among the model's classes"):
            verb(bundle, rows, label_column="id")
