from xml.etree import ElementTree

import numpy as np

import moda_jax
from moda_jax.report.sentences import with_interval
from tests.corpora import partly_labelled, topic_rows, topic_vectors

MARKUP = "<script>a&b</script>"


def shown(result):
    """The text of a result, which must be well formed, short, and no more than tables."""
    root = ElementTree.fromstring(result._repr_html_())
    tags = {element.tag for element in root.iter()}
    assert tags <= {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert len([*root.iter("tr")]) < 25
    return " ".join(root.itertext())


def test_a_bundle(adapted):
    text = shown(adapted.bundle.renamed({"positive": MARKUP}))
    assert all(part in text for part in (MARKUP, "'books', 'films'", "by auto, with 250 labels"))


def test_an_adaptation_with_labels_and_without(bundle, target):
    rows = partly_labelled(target).assign(group=[f"{MARKUP}{i % 40}" for i in range(len(target))])
    result = moda_jax.adapt(bundle, rows, by="group", method="bias")
    for part in (with_interval(result.estimates["shares"]["positive"]), MARKUP, "68 more"):
        assert part in shown(result)
    assert "Warning: There are no random labels" in shown(moda_jax.adapt(bundle, target["text"]))


def test_a_sample():
    sample = moda_jax.sample({"text": [MARKUP + "x" * 9000] * 90, MARKUP: np.arange(90) % 2}, 20)
    assert "20 rows to label" in shown(sample)
    assert MARKUP in shown(sample)
    assert len(shown(sample)) < 2000
    assert repr(sample) == "<Sample: 20 of 90 rows>"


def test_embeddings_and_shifts_show_themselves(tmp_path):
    rows, vectors = topic_rows(200), topic_vectors(tmp_path / "generic.vec")
    rows["label"] = rows["label"].replace("left", "<left>")
    embedding, shift = (
        moda_jax.embed(rows, vectors),
        moda_jax.shift(rows, vectors, "label", shuffles=20),
    )
    assert repr(embedding) == "<Embedding: 120 words of 12 dimensions>"
    assert embedding.words.nlargest(1, "moved")["word"].item() in embedding._repr_html_()
    assert "&lt;left&gt;" in shift._repr_html_()
