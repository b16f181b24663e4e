"""`shift`: the words that two groups of texts use differently."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy.stats import false_discovery_control

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, check_at_least, check_choice, check_seed, listed, warn
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import Names, split_names, text_of, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.report.notebook import as_html
from moda_jax.report.sentences import shift_headline
from moda_jax.report.summaries import of_shift
from moda_jax.shapes import Float, Int
from moda_jax.stats.enrichment import frequency_matched_test, hypergeometric_test
from moda_jax.stats.shuffling import pooled_p_values, standardised
from moda_jax.study.names import BLANK, categories, label_key
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.text.tokens import tokenize
from moda_jax.training.vectors.corpus import embedded_corpus
from moda_jax.wordshift.comparison import Comparison, compare
from moda_jax.wordshift.contexts import context_scores, context_shift
from moda_jax.wordshift.usage import Usage, usages

if TYPE_CHECKING:
    import pandas as pd

SCORE_OF_RECIPE = {"best": "context", "paper": "psi"}
SHUFFLES_OF_SCORE = {"context": 999, "psi": 39}
FALSE_DISCOVERY_RATE = 0.05
_WORDS_WITH_USAGE = 40


@dataclass(frozen=True, repr=False)
class Shift:
    """`summary` holds the groups, the settings and the gold list's tests.

    `usage` gives the strongest words' neighbours and examples, in each of the two groups.
    """

    table: pa.Table
    summary: dict[str, Any]
    usage: dict[str, tuple[Usage, Usage]]

    @property
    def words(self) -> pd.DataFrame:
        """`word`, `shift`, `p`, `q` and `count_<group>`, strongest first."""
        return self.table.to_pandas()

    def __repr__(self) -> str:
        return f"<Shift: {shift_headline(self.summary)}>"

    def _repr_html_(self) -> str:
        return as_html("Word shift", *of_shift(self))


def shift(
    data: Data,
    vectors: PathLike,
    by: str,
    *,
    groups: Names | None = None,
    author_column: str | None = None,
    recipe: str = "best",
    score: str | None = None,
    shuffles: int | None = None,
    min_count: int = 5,
    gold: PathLike | Sequence[str] | None = None,
    top: int = 200,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    seed: int = 0,
) -> Shift:
    """Rank the words that two groups use differently, and test each by shuffling the groups.

    Args:
        data: A table or its path.
        vectors: Generic word vectors.
        by: The column of groups.
        groups: The two values to compare, if the column has more.
        author_column: The column of authors, whose texts are then shuffled together.
        score: `"context"`, or the paper's `"psi"`, which `recipe="paper"` also chooses.
        shuffles: 999 for `"context"` and 39 for `"psi"`, unless given.
        min_count: The texts, or authors, that must use a word in each group.
        gold: Words that are known to differ, or a file of them, to look for among the `top`.
        recipe: `"best"` or `"paper"`.
        top: The number of strongest words to look for `gold` in.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> found = shift("truth.csv", "google-bert/bert-base-uncased", by="label", shuffles=99)
    >>> list(found.summary["groups"])
    ['negative', 'positive']
    """
    check_choice("recipe", recipe, SCORE_OF_RECIPE)
    score = SCORE_OF_RECIPE[recipe] if score is None else score
    check_choice("score", score, SHUFFLES_OF_SCORE)
    shuffles = SHUFFLES_OF_SCORE[score] if shuffles is None else shuffles
    check_at_least("shuffles", shuffles, 1)
    if (1 + shuffles) * FALSE_DISCOVERY_RATE < 1:
        warn(
            f"--shuffles={shuffles} gives a ranking, but is too few for any word to be discovered."
        )
    check_at_least("min_count", min_count, MIN_DOCUMENTS)
    check_at_least("top", top, 1)
    check_seed(seed)
    gold_terms = None if gold is None else read_terms(gold, "gold")

    columns = split_names(text_column)
    table = read_table(as_file(data, sheet, encoding), [*columns, by, author_column])
    names, numbers = _two_groups(text_of(table, by, "by"), groups)
    table, numbers = table.filter(numbers != BLANK), numbers[numbers != BLANK]
    texts, authors = (
        texts_of(table, columns),
        _authors(table, author_column),
    )
    corpus = embedded_corpus(texts, vectors, seed)
    in_second = numbers[corpus.rows] == 1
    comparison = compare(
        corpus, in_second, authors[corpus.rows], min_count=min_count, shuffles=shuffles, seed=seed
    )
    unit = "texts" if author_column is None else "authors"
    tested = comparison.tested[:, 0]
    if not tested.any():
        raise ModaError(
            f"No word is used by {min_count} different {unit} in each of {listed(names)}. "
            "Add rows, lower --min_count, or check the columns."
        )

    words = comparison.words[tested]
    strengths, p = (each[tested] for each in _strengths_and_p(comparison, score, seed))
    q = false_discovery_control(p)
    sides = np.repeat(in_second, corpus.documents.lengths)
    counts = np.bincount(2 * corpus.documents.values + sides, minlength=2 * len(corpus.words))
    counts = counts.reshape(-1, 2)[words]
    order = np.argsort(-strengths, kind="stable")
    ranked = pa.table(
        {"word": corpus.words.take(words), "shift": strengths, "p": p, "q": q}
        | {f"count_{name}": column for name, column in zip(names, counts.T, strict=True)}
    ).take(order)

    summary = {
        "groups": dict(zip(names, np.bincount(in_second).tolist(), strict=True)),
        "left_out": len(texts) - len(corpus.rows),
        "unit": unit,
        "score": score,
        "shuffles": shuffles,
        "min_count": min_count,
        "seed": seed,
        "tested": len(words),
        "false_discovery_rate": FALSE_DISCOVERY_RATE,
        "discoveries": int((q < FALSE_DISCOVERY_RATE).sum()),
        "gold": None,
    }
    if gold_terms is not None:
        summary["gold"] = _gold_tests(ranked["word"], counts.sum(1)[order], gold_terms, top)
    shown = words[order[:_WORDS_WITH_USAGE]]
    usage = zip(ranked["word"].to_pylist(), usages(corpus, texts, in_second, shown), strict=False)
    return Shift(ranked, summary, dict(usage))


def _two_groups(
    cells: pa.Array, chosen: Names | None
) -> tuple[list[str], Int[np.ndarray, " rows"]]:
    """The two names, and for each row 0, 1 or `BLANK`."""
    names, numbers = categories(cells)
    number_of = {label_key(name): number for number, name in enumerate(names)}
    wanted = names if chosen is None else split_names(chosen)
    pair = [number_of.get(label_key(str(name)), BLANK) for name in wanted]
    if len(pair) != 2 or len({*pair} - {BLANK}) != 2:
        raise ModaError(
            f"Word shift compares two groups, and the column holds {listed(names, 10) or 'none'}. "
            "Name two of them as --groups=a,b, or check --by."
        )
    if blanks := (numbers == BLANK).sum():
        warn(f"Rows with no group are left out: {blanks:,} of {len(numbers):,}.")
    sides = np.select([numbers == number for number in pair], [0, 1], BLANK)
    return [names[number] for number in pair], sides


def _authors(table: pa.Table, column: str | None) -> Int[np.ndarray, " rows"]:
    """A text with no author is an author of its own."""
    own = np.arange(len(table))
    if column is None:
        return own
    numbers = categories(text_of(table, column, "author_column"))[1]
    return np.where(numbers == BLANK, len(table) + own, numbers)


def _strengths_and_p(
    comparison: Comparison, score: str, seed: int
) -> tuple[Float[np.ndarray, " compared"], Float[np.ndarray, " compared"]]:
    if score == "psi":
        from moda_jax.wordshift.psi import psi_scores

        scores = psi_scores(comparison, seed)
    else:
        scores = context_scores(comparison)
    deviations = standardised(np.where(comparison.tested, scores, np.nan))
    shifts = scores[:, 0] if score == "psi" else context_shift(deviations[:, 0], comparison.users)
    return shifts, pooled_p_values(deviations, comparison.users)


def _gold_tests(
    ranked: pa.ChunkedArray, counts: Int[np.ndarray, " words"], terms: list[str], top: int
) -> dict[str, Any]:
    entries = tokenize(pa.array(terms, pa.string()), "web").to_lists()
    if phrases := [" ".join(entry) for entry in entries if len(entry) > 1]:
        warn(f"--gold takes single words, so these are left out: {listed(phrases, 5)}.")
    gold = {entry[0] for entry in entries if len(entry) == 1}
    is_gold = np.asarray(pc.is_in(ranked, pa.array(gold, pa.string())))
    if not is_gold.any():
        warn("No word of --gold is common enough in both groups to be tested.")
    if top >= len(ranked):
        warn(f"--top covers all {len(ranked):,} tested words, so the gold tests say nothing.")
    is_top = np.arange(len(ranked)) < top
    # Ties in frequency must not follow the ranking that is under test.
    by_spelling = pc.sort_indices(ranked).to_numpy()
    found = ranked.filter(is_gold & is_top).to_pylist()
    is_gold, is_top, counts = is_gold[by_spelling], is_top[by_spelling], counts[by_spelling]
    return {
        "listed": len(gold),
        "tested": int(is_gold.sum()),
        "top": int(is_top.sum()),
        "found": found,
        "found_by_frequency": int(is_gold[np.argsort(-counts, kind="stable")[:top]].sum()),
        "hypergeometric": hypergeometric_test(is_gold, is_top)._asdict(),
        "frequency_matched": frequency_matched_test(is_gold, is_top, counts)._asdict(),
    }
