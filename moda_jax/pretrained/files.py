"""Reading a model that Transformers saved. No code of the model's is ever run."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors

from moda_jax.errors import ModaError, listed
from moda_jax.models.transformer import TransformerConfig
from moda_jax.pretrained.families import FAMILIES, POSITIONS, TOKEN_TYPES, array_names
from moda_jax.pretrained.hub import Location, Pinned, missing_file
from moda_jax.pretrained.subwords import Subwords

_TOKENIZER_FILES = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model"),
)
_LONGEST_WINDOW = 512


@dataclass(frozen=True)
class Architecture:
    """`window` is the most tokens that the model reads at once, its two ends included."""

    family: str
    config: TransformerConfig
    window: int


@dataclass(frozen=True)
class Pretrained:
    """All of a model but its arrays. It has `classes` if it picks one class for a text."""

    architecture: Architecture
    subwords: Subwords
    classes: tuple[str, ...]
    first_position: int


def read_pretrained(location: Location) -> Pretrained:
    settings = _settings(location)
    kind = settings.get("model_type")
    variant = settings.get("position_embedding_type") or "absolute"
    if settings.get("is_decoder") or "auto_map" in settings:
        variant = "decoder" if settings.get("is_decoder") else "custom code"
    if kind not in FAMILIES or variant != "absolute":
        named = repr(kind) if kind not in FAMILIES else f"{kind!r} with {variant}"
        raise ModaError(
            f"{location} has the architecture {named}, which Moda does not know. "
            f"Choose a model of the type {listed(FAMILIES)}."
        )
    folder = location.folder(_TOKENIZER_FILES) if isinstance(location, Pinned) else location
    try:
        return _read_settings(folder, kind)
    except Exception as error:  # `tokenizers` raises a bare `Exception`.
        raise ModaError(
            f"Cannot use the config and the tokenizer of {location} ({str(error)[:300]}). Give a "
            "model that was saved whole, with its tokenizer."
        ) from error


def read_arrays(location: Location, model: Pretrained, classifier: bool) -> dict[str, np.ndarray]:
    """The arrays under our names, in float32."""
    family = FAMILIES[model.architecture.family]

    def plain(name: str) -> str:
        name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
        return name.removeprefix(family.prefix)

    names = array_names(family, model.architecture.config.layers, classifier)
    try:
        with safetensors.safe_open(_file(location, "model.safetensors"), "numpy") as file:
            stored = {plain(name): name for name in file.keys()}  # noqa: SIM118
            arrays = {
                ours: file.get_tensor(stored[plain(theirs)]).astype(np.float32, copy=False)
                for ours, theirs in names.items()
            }
            arrays[POSITIONS] = arrays[POSITIONS][model.first_position :]
            if TOKEN_TYPES in stored:
                arrays[POSITIONS] += file.get_tensor(stored[TOKEN_TYPES])[0].astype(np.float32)
    except (KeyError, safetensors.SafetensorError) as error:
        raise ModaError(
            f"The weights of {location} are damaged or incomplete ({error}). Get a fresh copy."
        ) from error
    return arrays


def _read_settings(folder: Path, kind: str) -> Pretrained:
    # Or it would say that models need PyTorch.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoConfig, AutoTokenizer

    theirs: Any = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    family = FAMILIES[kind]
    first_position = theirs.pad_token_id + 1 if family.positions_follow_padding else 0
    values = {ours: getattr(theirs, name) for ours, name in family.settings.items()}
    values["positions"] -= first_position
    config = msgspec.convert(values, TransformerConfig)

    ends = tokenizer("")["input_ids"]
    # With no files to read, Transformers makes a tokenizer of the special tokens alone.
    if len(ends) < 2 or not len(tokenizer.all_special_ids) < len(tokenizer) <= config.vocabulary:
        raise ValueError("the tokenizer is missing, or does not fit the model")
    unknown = -1 if tokenizer.unk_token_id is None else tokenizer.unk_token_id
    definition = tokenizer.backend_tokenizer.to_str()
    picks_one_class = (
        family.architecture in (theirs.architectures or ())
        and theirs.problem_type in (None, "single_label_classification")
        and theirs.num_labels > 1
    )
    window = int(min(config.positions, tokenizer.model_max_length, _LONGEST_WINDOW))
    return Pretrained(
        Architecture(kind, config, window),
        Subwords(definition, tuple(ends), tokenizer.pad_token_id or 0, unknown),
        tuple(str(theirs.id2label[n]) for n in range(theirs.num_labels) if picks_one_class),
        first_position,
    )


def _settings(location: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(_file(location, "config.json").read_bytes()))
    except ModaError:
        raise
    except (ValueError, TypeError) as error:
        raise ModaError(f"The config.json of {location} is damaged. Get a fresh copy.") from error


def _file(location: Location, name: str) -> Path:
    if isinstance(location, Pinned):
        return location.file(name)
    if (location / "bundle.json").exists():
        raise ModaError(
            f"{location} is a bundle. `moda export --format=transformers` gives its model."
        )
    if not (location / name).is_file():
        raise missing_file(location, name)
    return location / name
