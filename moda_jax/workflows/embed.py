"""`embed`: a domain's text and generic word vectors in, adapted vectors out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, check_at_least, check_choice, check_seed, warn
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import Names, split_names, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.vectors import WordVectors
from moda_jax.report.notebook import as_html
from moda_jax.report.summaries import of_embedding
from moda_jax.solvers.kcca import RIDGE, Kernel
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.training.vectors.corpus import embedded_corpus, word_counts
from moda_jax.training.vectors.domain import BLENDS, Alignment, Blend, domain_vectors

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Embedding:
    """Adapted vectors, with the texts' commonest word first."""

    vectors: WordVectors
    recipe: Blend
    table: pa.Table

    @property
    def words(self) -> pd.DataFrame:
        """A row per vector: `word`, its number of `texts`, and how far it `moved`.

        That is the cosine distance between its generic and domain vectors in the aligned space,
        and is missing for a word with only one side.
        """
        return self.table.to_pandas()

    def __repr__(self) -> str:
        return "<Embedding: {:,} words of {} dimensions>".format(*self.vectors.values.shape)

    def _repr_html_(self) -> str:
        return as_html(repr(self).strip("<>"), *of_embedding(self))


def embed(
    data: Data,
    vectors: PathLike,
    *,
    recipe: str = "best",
    alignment: Alignment | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    kernel: Kernel | None = None,
    ridge: float | None = None,
    generic_words: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    seed: int = 0,
) -> Embedding:
    """Adapt generic word vectors to a domain, as `alpha * generic + beta * domain`.

    Args:
        data: A table or its path, or just the texts. No labels are needed.
        vectors: The generic vectors.
        recipe: `"best"` or `"paper"`. It sets the next three, unless they are given.
        alignment: `"rotation"`, which keeps the generic space, or `"kcca"`.
        kernel: KCCA's: `"gaussian"` or `"linear"`.
        ridge: KCCA's, as a multiple of each side's mean eigenvalue.
        generic_words: How many of the first generic words to keep, even if no text has them.
        alpha, beta: The weights of the generic and of the domain's vectors.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> embed("target.csv", "google-bert/bert-base-uncased").words.columns.tolist()
    ['word', 'texts', 'moved']
    """
    plan = _checked_recipe(recipe, alignment=alignment, alpha=alpha, beta=beta)
    if plan.alignment != "kcca" and (kernel, ridge) != (None, None):
        raise ModaError("--kernel and --ridge belong to KCCA. Add --alignment=kcca.")
    kernel, ridge = kernel or "gaussian", RIDGE if ridge is None else ridge
    check_choice("kernel", kernel, get_args(Kernel))
    if not 1e-6 <= ridge <= 1e6:
        raise ModaError(f"--ridge cannot be {ridge:g}. Give 1e-6 to 1e6, such as {RIDGE:g}.")
    check_at_least("generic_words", generic_words, 0)
    check_seed(seed)

    columns = split_names(text_column)
    texts = texts_of(read_table(as_file(data, sheet, encoding), columns), columns)
    corpus = embedded_corpus(texts, vectors, seed, generic_words)
    generic, domain = domain_vectors(
        corpus.documents,
        corpus.generic,
        corpus.known,
        alignment=plan.alignment,
        seed=seed,
        kernel=kernel,
        ridge=ridge,
    )
    if not domain.any():
        raise ModaError(
            f"The texts are too few to learn from: a word needs {MIN_DOCUMENTS} different ones. "
            "Check --text_column, or add rows."
        )
    is_shared = corpus.known & domain.any(1)
    if is_shared.sum() <= generic.shape[1]:
        warn(
            f"Only {is_shared.sum():,} words have both kinds of vector, for {generic.shape[1]:,} "
            "dimensions. The two are aligned loosely, by rotation. Add texts."
        )
        plan = plan._replace(alignment="rotation")

    adapted = np.float32(plan.alpha) * generic + np.float32(plan.beta) * domain
    lengths = np.linalg.norm(generic, axis=1) * np.linalg.norm(domain, axis=1)
    moved = 1 - (generic * domain).sum(1) / lengths.clip(1e-30)
    counts = np.bincount(word_counts(corpus.documents, len(generic)).indices, None, len(generic))
    table = pa.table(
        {"word": corpus.words, "texts": counts, "moved": pa.array(moved.clip(0), mask=~is_shared)}
    )
    # Ties go by spelling: the order of first appearance would spell out the texts.
    order = pc.sort_indices(table, [("texts", "descending"), ("word", "ascending")]).to_numpy()
    order = order[adapted[order].any(1)]
    return Embedding(WordVectors(corpus.words.take(order), adapted[order]), plan, table.take(order))


def _checked_recipe(name: str, **given: object) -> Blend:
    check_choice("recipe", name, BLENDS)
    plan = BLENDS[name]._replace(**{key: each for key, each in given.items() if each is not None})
    check_choice("alignment", plan.alignment, get_args(Alignment))
    if not 1e-3 <= math.hypot(plan.alpha, plan.beta) <= 1e3:
        raise ModaError(
            f"--alpha={plan.alpha:g} and --beta={plan.beta:g} give no usable vectors. "
            "Give weights such as 1 and 0.5."
        )
    return plan
