"""What the producer asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from moda_jax.text.selection import with_variants
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import DomainFacts, TrainingFacts
from moda_jax.training.heads.settings import Technique

# With `fixed`, a trained network is held as it is while alpha, beta and the head learn.
FusionMode = Literal["none", "joint", "fixed"]


@dataclass(frozen=True)
class Options:
    """`source` is the pretrained model or the word vectors that a network starts from."""

    model: str
    recipe: str
    technique: Technique
    seed: int = 0
    excluded_terms: Sequence[str] = ()
    source: Path = Path()
    fusion: FusionMode = "none"
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    sentence_width: int | None = None
    max_terms: int | None = None
    checkpoints: Path | None = None
    credit: str = ""
    terms_of_use: str = ""

    def for_texts(self, corpus: Corpus) -> "Options":
        """With the forms that the excluded terms take in this corpus."""
        in_labelled = with_variants(self.excluded_terms, corpus.texts)
        in_others = with_variants(self.excluded_terms, corpus.unlabelled)
        return replace(self, excluded_terms=[*dict.fromkeys(in_labelled + in_others)])

    def facts(
        self, chosen: str, chosen_by: str, converged: bool, domains: tuple[DomainFacts, ...]
    ) -> TrainingFacts:
        head, dsnorm = self.technique[:2]
        how = (self.recipe, head, dsnorm, chosen, chosen_by, converged, self.seed)
        return TrainingFacts(*how, domains, (), self.credit, self.terms_of_use, self._settings())

    def _settings(self) -> tuple[str, ...]:
        technique, rate = self.technique, self.learning_rate or self.technique.learning_rate
        strength = "ramped" if technique.reversal is None else f"{technique.reversal:g}"
        adversary = "deep" if technique.deep_adversary else "linear"
        settings = {
            f"the producer's own head, {technique.own_in_words}": technique.own is not None,
            f"{adversary} adversary, reversal {strength}": technique.head == "gr",
            f"batch size {self.batch_size}": self.batch_size is not None,
            f"learning rate {rate}": rate is not None,
        }
        return tuple(setting for setting, applies in settings.items() if applies)
