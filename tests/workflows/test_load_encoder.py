import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal

import moda_jax
from tests import corpora
from tests.pretrained import save_classifier

TEXTS = [*corpora.source_rows(1)["text"], "", " ".join(corpora.WORDS[:99])]


@pytest.mark.parametrize(("family", "side"), [("bert", "right"), ("roberta", "left")])
def test_tokens_and_states_are_those_of_transformers(family, side, tmp_path):
    folder = save_classifier(family, tmp_path / family)
    module, variables, tokenizer = moda_jax.load_encoder(folder)
    theirs = transformers.AutoTokenizer.from_pretrained(folder, model_max_length=tokenizer.longest)
    padded = theirs(TEXTS, padding=True, truncation=True, return_tensors="np")
    for name, values in tokenizer(TEXTS).items():
        assert_array_equal(values, padded[name])

    inputs = theirs(TEXTS, padding=True, truncation=True, return_tensors="pt", padding_side=side)
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state
    found = module.apply(variables, **{name: each.numpy() for name, each in inputs.items()})
    mask = inputs["attention_mask"] > 0
    assert_allclose(found.last_hidden_state[mask.numpy()], expected[mask], atol=1e-4)
    assert_allclose(found.mean[0], expected[0, mask[0]].mean(0), atol=1e-4)


def test_the_tokenizer_gives_a_fixed_length_and_refuses_a_lone_text(tiny_bert):
    tokenizer = moda_jax.load_encoder(tiny_bert).tokenizer
    assert tokenizer(TEXTS[-2:], length=5)["attention_mask"].sum(1).tolist() == [2, 5]
    for mistake in ("one text", ["a", None], {"text": TEXTS}, corpora.source_rows(1)):
        with pytest.raises(moda_jax.ModaError, match="a list of texts"):
            tokenizer(mistake)
