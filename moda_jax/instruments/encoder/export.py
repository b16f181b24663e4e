"""A transformer with one linear head, as the files of a Transformers classifier."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from moda_jax.errors import ModaError
from moda_jax.instruments.encoder.model import Model
from moda_jax.pretrained.families import FAMILIES, POSITIONS, TOKEN_TYPES, array_names
from moda_jax.pretrained.subwords import Subwords
from moda_jax.shapes import Float

# See `_with_mean_layer`.
_LOGIT_GAIN, _VARIANCE_ANCHOR = 2.0**22, 2.0**36
_POOLER_GAIN = 2.0**12


def transformers_files(
    model: Model,
    classes: Sequence[str],
    weights: Float[np.ndarray, "width classes"],
    bias: Float[np.ndarray, " classes"],
    notes: dict[str, object],
) -> dict[str, bytes]:
    head = {"classifier/kernel": weights.T, "classifier/bias": bias}
    model = replace(model, params=model.params | head)
    if model.pooling == "mean":
        model = _with_mean_layer(model)
    elif model.pooling == "first":
        model = _with_linear_pooler(model)
    kind, config, subwords = model.architecture.family, model.architecture.config, model.subwords
    if FAMILIES[kind].pooling != model.pooling:
        kind = "bert"  # DistilBERT is BERT with another head.
    family = FAMILIES[kind]

    unused = subwords.padding + 1 if family.positions_follow_padding else 0
    params = model.params | {POSITIONS: np.pad(model.params[POSITIONS], ((unused, 0), (0, 0)))}
    names = array_names(family, config.layers, classifier=True)
    arrays = {
        theirs: np.ascontiguousarray(params[ours], np.float32) for ours, theirs in names.items()
    }
    values = asdict(replace(config, positions=config.positions + unused))
    settings = {
        "model_type": kind,
        "architectures": [family.architecture],
        **{theirs: values[ours] for ours, theirs in family.settings.items()},
        "pad_token_id": subwords.padding,
        "id2label": dict(enumerate(classes)),
        "label2id": {name: number for number, name in enumerate(classes)},
        "problem_type": "single_label_classification",
        "dtype": "float32",
        **notes,
    }
    if kind != "distilbert":
        arrays[family.prefix + TOKEN_TYPES] = np.zeros((2, config.width), np.float32)
        settings["type_vocab_size"] = 2
    roles = {"cls": subwords.ends[0], "sep": subwords.ends[-1]}
    roles |= {"pad": subwords.padding} | (
        {"unk": subwords.unknown} if subwords.unknown >= 0 else {}
    )
    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": model.architecture.window,
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{role}_token": subwords.tokenizer.id_to_token(n) for role, n in roles.items()},
    }
    return {
        "model.safetensors": safetensors.numpy.save(arrays, {"format": "pt"}),
        "tokenizer.json": _tokenizer_file(subwords),
        "tokenizer_config.json": json.dumps(tokenizer, indent=2).encode(),
        "config.json": json.dumps(settings, indent=2).encode(),
    }


def _tokenizer_file(subwords: Subwords) -> bytes:
    """The tokenizer, which adds any prefix by itself."""
    tokenizer = Tokenizer.from_str(subwords.tokenizer.to_str())
    if len(ends := subwords.ends) > 2:
        parts = {"[OPEN]": ends[:-1], "[CLOSE]": ends[-1:]}
        special = [
            {"id": name, "ids": [*ids], "tokens": [*map(tokenizer.id_to_token, ids)]}
            for name, ids in parts.items()
        ]
        tokenizer.post_processor = TemplateProcessing("[OPEN] $A [CLOSE]", special_tokens=special)
    return tokenizer.to_str().encode()


def _with_linear_pooler(model: Model) -> Model:
    """Add the pooler that Transformers expects, with values so small that its tanh is linear."""
    width, kernel = model.architecture.config.width, model.params["classifier/kernel"]
    pooler = {"pooler/kernel": np.eye(width) / _POOLER_GAIN, "pooler/bias": np.zeros(width)}
    params = model.params | pooler | {"classifier/kernel": kernel * _POOLER_GAIN}
    return replace(model, pooling="tanh", params=params)


def _with_mean_layer(model: Model) -> Model:
    """Add a layer that brings the logits of the mean token to the first, which Transformers reads.

    With no queries or keys, attention is the mean. It multiplies the logits by so much that the
    residual is lost in rounding. Two far larger constants fix the variance, which makes the norms
    linear, and leaves values so small that the pooler's tanh is linear too.
    """
    config, params = model.architecture.config, model.params
    kernel, width = params["classifier/kernel"], config.width
    classes = len(kernel)
    if classes > width - 2:
        raise ModaError(f"A frozen model of this width exports with up to {width - 2} classes.")
    last, new = (f"transformer/layer_{n}/" for n in (config.layers - 1, config.layers))
    layer = {
        name.removeprefix(last): np.full_like(value, name.endswith("scale"))
        for name, value in params.items()
        if name.startswith(last)
    }
    layer["value/kernel"][:classes] = kernel - kernel.mean(0)
    layer["mix/kernel"][:] = _LOGIT_GAIN * np.eye(width)
    layer["mix/bias"][-2:] = (_VARIANCE_ANCHOR, -_VARIANCE_ANCHOR)
    gain = _LOGIT_GAIN / (_VARIANCE_ANCHOR * (2 / width) ** 0.5)
    params = params | {new + name: value for name, value in layer.items()}
    params["pooler/kernel"] = np.diag(np.arange(width) < classes) / 16
    params["pooler/bias"] = np.zeros(width)
    params["classifier/kernel"] = np.eye(classes, width) * 16 / gain
    architecture = replace(model.architecture, config=replace(config, layers=config.layers + 1))
    return replace(model, architecture=architecture, pooling="tanh", params=params)
