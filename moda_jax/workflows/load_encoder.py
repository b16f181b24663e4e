"""`load_encoder`: a pretrained transformer as a plain Flax module, for one's own JAX code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa
from flax.traverse_util import unflatten_dict

from moda_jax.errors import ModaError
from moda_jax.instruments.encoder.model import load_base
from moda_jax.io.files import PathLike
from moda_jax.models.layers import Precision
from moda_jax.models.transformer import TextEncoder
from moda_jax.pretrained.hub import locate
from moda_jax.pretrained.subwords import Subwords
from moda_jax.shapes import Int
from moda_jax.text.packing import windows_of


@dataclass(frozen=True)
class BatchTokenizer:
    """Call it on texts for the `input_ids` and `attention_mask` that an encoder takes.

    Attributes:
        subwords: The model's own tokenizer. `subwords.tokenizer` is a `tokenizers.Tokenizer`.
        longest: The most tokens that the model reads.
    """

    subwords: Subwords
    longest: int

    def __call__(
        self, texts: Iterable[str], length: int | None = None
    ) -> dict[str, Int[np.ndarray, "texts length"]]:
        """One row for each text, padded at its end. A text that does not fit loses its end.

        Args:
            texts: A list of texts.
            length: The tokens in every row, which under `jit` saves a compilation for each length.
                The default is that of the longest text.
        """
        is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
        given = list(texts)
        if is_table or isinstance(texts, str) or not all(isinstance(each, str) for each in given):
            raise ModaError("The tokenizer takes a list of texts, with none missing.")
        if length is not None and not 2 < length <= self.longest:
            raise ModaError(f"`length` cannot be {length}. Give one from 3 to {self.longest}.")
        documents = self.subwords.numbers(pa.array(given, pa.string()))[0]
        rows = windows_of(documents, length or self.longest, self.subwords.ends, cut=True).tokens
        mask = np.arange(length or rows.lengths.max(initial=2)) < rows.lengths[:, None]
        tokens = np.full(mask.shape, self.subwords.padding, np.int32)
        tokens[mask] = rows.values
        return {"input_ids": tokens, "attention_mask": mask.astype(np.int32)}


class PretrainedEncoder(NamedTuple):
    """A Flax module, its variables for `apply`, and its tokenizer. See `load_encoder`."""

    module: TextEncoder
    variables: dict[str, Any]
    tokenizer: BatchTokenizer


def load_encoder(base: PathLike, *, precision: Precision = "float32") -> PretrainedEncoder:
    """A pretrained encoder of the BERT or RoBERTa family, with its parameters and tokenizer.

    Args:
        base: A folder that Transformers saved, or a name on the Hugging Face Hub.
        precision: Of the products. `bfloat16` is faster on most hardware, and has no forward mode.

    >>> module, variables, tokenizer = load_encoder("sentence-transformers/all-MiniLM-L6-v2")
    >>> encoded = module.apply(variables, **tokenizer(["A good film", "Bad"]))
    >>> len(encoded.mean), encoded.last_hidden_state.ndim
    (2, 3)
    """
    model = load_base(locate(Path(base).expanduser())[0]).model
    params = jax.device_put(unflatten_dict(model.params, "/"))
    return PretrainedEncoder(
        TextEncoder(model.architecture.config, precision),
        {"params": params},
        BatchTokenizer(model.subwords, model.architecture.window),
    )
