"""The text rules of each recipe, and the settings that its tuning chooses among."""

from dataclasses import replace
from typing import NamedTuple

from moda_jax.text.features import WORDS_AND_PAIRS, TextRules
from moda_jax.training.heads.settings import Setting, Tuning
from moda_jax.training.options import Options


class Recipe(NamedTuple):
    rules: TextRules
    tuning: Tuning


RECIPES = {
    "best": Recipe(
        WORDS_AND_PAIRS,
        Tuning(
            (
                *(Setting(l2=l2, pairs=True, by_evidence=True) for l2 in (3.0, 0.75, 0.2)),
                *(Setting(l2=l2) for l2 in (1.2, 0.3, 0.08)),
            )
        ),
    ),
    "paper": Recipe(
        TextRules("paper", "binary", pairs=False, stem_lengths=(), max_terms=5000),
        Tuning(
            tuple(Setting(l1=1e-5 * 2**power) for power in range(5)),
            hold_out="rows",
            scales=(1.0,),
            tolerance=1e-5,
            final_tolerance=1e-7,
        ),
    ),
}


def recipe_of(options: Options) -> Recipe:
    rules, tuning = RECIPES[options.recipe]
    return Recipe(replace(rules, max_terms=options.max_terms or rules.max_terms), tuning)


def setting_in_words(setting: Setting) -> str:
    if setting.l1:
        return f"words, L1 penalty {setting.l1:g}"
    terms = "words, stems and pairs" if setting.pairs else "words and stems"
    return f"{terms}, L2 penalty {setting.l2:g}" + (" scaled by evidence" * setting.by_evidence)
