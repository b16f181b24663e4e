"""The text rules of each recipe, and the settings that its tuning chooses among."""

from dataclasses import dataclass
from typing import Literal

from moda_jax.text.features import TextRules


@dataclass(frozen=True)
class Setting:
    """`l1` is on the mean loss, as in the paper. `l2` is on the summed loss, so it suits any size.

    With `by_evidence`, the ridge is lighter on terms whose counts differ by class.
    """

    l1: float = 0.0
    l2: float = 0.0
    pairs: bool = False
    by_evidence: bool = False

    def __str__(self) -> str:
        if self.l1:
            return f"words, L1 penalty {self.l1:g}"
        terms = "words, stems and pairs" if self.pairs else "words and stems"
        return f"{terms}, L2 penalty {self.l2:g}" + (" scaled by evidence" * self.by_evidence)


@dataclass(frozen=True)
class Recipe:
    """`scales` are those tried on validation logits, since a consumer's refit learns one."""

    rules: TextRules
    settings: tuple[Setting, ...]
    tune_on: Literal["domains", "rows"]
    scales: tuple[float, ...]
    tuning_tolerance: float
    final_tolerance: float


RECIPES = {
    "best": Recipe(
        TextRules("unicode", "tfidf", pairs=True, stem_lengths=(4, 5), max_terms=500_000),
        settings=(
            *(Setting(l2=l2, pairs=True, by_evidence=True) for l2 in (3.0, 0.75, 0.2)),
            *(Setting(l2=l2) for l2 in (1.2, 0.3, 0.08)),
        ),
        tune_on="domains",
        scales=(0.5, 0.7, 1.0, 1.4, 2.0),
        tuning_tolerance=3e-4,
        final_tolerance=1e-5,
    ),
    "paper": Recipe(
        TextRules("paper", "binary", pairs=False, stem_lengths=(), max_terms=5000),
        settings=tuple(Setting(l1=1e-5 * 2**power) for power in range(5)),
        tune_on="rows",
        scales=(1.0,),
        tuning_tolerance=1e-5,
        final_tolerance=1e-7,
    ),
}
