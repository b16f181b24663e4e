import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import moda_jax
from moda_jax.text.tokens import tokenize
from tests import corpora


def pieces(*texts):
    return tokenize(pa.array(texts), "grams").to_lists()


def test_only_unspaced_scripts_are_cut():
    assert pieces("iPhone很好用！", "", "ดีมาก ok", "한국어 text") == [
        ["iphone", "很", "好", "用", "!"],
        [],
        ["ดีม", "ีมา", "มาก", "าก", "ก", "ok"],
        ["한국어", "text"],
    ]


@given(st.lists(st.text("กขค好用ab ", max_size=12), max_size=4, min_size=1))
def test_a_texts_pieces_do_not_depend_on_its_neighbours(texts):
    assert pieces(*texts) == [pieces(text)[0] for text in texts]


@pytest.mark.parametrize(("first", "letters"), [(0x4E00, 2), (0x0E01, 4)])
def test_a_script_without_spaces_is_learned_by_itself(first, letters, source, target, tmp_path):
    codes = np.random.default_rng(0).integers(0, 45 if letters == 4 else 3000, (1500, letters))
    spelling = {
        word: "".join(map(chr, first + own)) for word, own in zip(corpora.WORDS, codes, strict=True)
    }
    source, target = (
        rows.assign(text=["".join(map(spelling.get, text.split())) for text in rows["text"]])
        for rows in (source, target[:600])
    )
    bundle = moda_jax.adapt(data=corpora.partly_labelled(target), base="none").bundle
    for model in (bundle, moda_jax.train(source)):
        moda_jax.save(model, tmp_path)
        scores = moda_jax.predict(tmp_path, target)["p_positive"]
        assert roc_auc_score(target["label"], scores) > 0.85
