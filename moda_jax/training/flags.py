"""The kinds of model, and the producer's flags, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from moda_jax.errors import ModaError, check_at_least, check_choice, check_seed, listed
from moda_jax.io.files import PathLike
from moda_jax.io.term_lists import read_terms
from moda_jax.pretrained.sentence_models import DEFAULT_BASE
from moda_jax.training.heads.choice import Adversary, HeadLike, Reversal, check_rate, technique_of
from moda_jax.training.heads.settings import Technique
from moda_jax.training.linear.recipes import RECIPES
from moda_jax.training.options import FusionMode, Options

_PAPER_BASE = "FacebookAI/roberta-base"


class ModelKind(NamedTuple):
    """`trainer` is imported when needed. `takes` holds the model's own flags, with defaults."""

    trainer: str
    takes: dict[str, Any]

    @property
    def trains_layers(self) -> bool:
        """Whether a network learns with the head. Other models fit heads on fixed features."""
        return "epochs" in self.takes


_SCHEDULE = {"epochs": None, "batch_size": None}
_WORD_NETWORK = ModelKind(
    "networks.words:train_words",
    {"vectors": None, "fusion": "joint", "sentence_width": None, **_SCHEDULE},
)
MODELS = {
    "linear": ModelKind("linear.training:train_linear", {"dsnorm": True, "max_terms": None}),
    "frozen": ModelKind(
        "networks.frozen:train_frozen", {"dsnorm": True, "base": DEFAULT_BASE, "max_terms": None}
    ),
    "encoder": ModelKind(
        "networks.encoder:train_encoder", {"base": _PAPER_BASE, "fusion": "none", **_SCHEDULE}
    ),
    "average": ModelKind(
        "networks.words:train_words", {"dsnorm": True, "vectors": None, "fusion": "joint"}
    ),
    "cnn": _WORD_NETWORK,
    "bilstm": _WORD_NETWORK,
}


def training_options(
    model: str = "linear",
    recipe: str = "best",
    head: HeadLike = "dsbias",
    exclude_terms: PathLike | Sequence[str] = (),
    checkpoints: PathLike | None = None,
    credit: str = "",
    terms_of_use: str = "",
    seed: int = 0,
    learning_rate: float | None = None,
    reversal: Reversal | None = None,
    adversary: Adversary | None = None,
    **flags: Any,
) -> Options:
    """`flags` are those that only some models take. See `check_used` for those of some heads."""
    check_choice("model", model, MODELS)
    check_choice("recipe", recipe, RECIPES)
    check_seed(seed)
    check_rate(learning_rate)
    if (model, recipe) == ("frozen", "paper"):
        if flags.get("max_terms"):
            raise ModaError("Under --recipe=paper a frozen model has no terms. Drop --max_terms.")
        flags["base"] = flags.get("base") or _PAPER_BASE
    own = _own_flags(model, **flags)
    is_network = MODELS[model].trains_layers
    dsnorm = own.get("dsnorm", False)
    technique = technique_of(head, dsnorm, recipe, reversal, adversary)
    return Options(
        model,
        recipe,
        technique._replace(learning_rate=None if is_network or technique.convex else learning_rate),
        seed,
        read_terms(exclude_terms),
        source=Path(own.get("base") or own.get("vectors") or ""),
        fusion=own.get("fusion", "none"),
        epochs=own.get("epochs"),
        batch_size=own.get("batch_size"),
        learning_rate=learning_rate if is_network else None,
        sentence_width=own.get("sentence_width"),
        max_terms=own.get("max_terms"),
        credit=credit,
        terms_of_use=terms_of_use,
        checkpoints=None if checkpoints is None else Path(checkpoints),
    )


def unused_flags(model: str, techniques: Sequence[Technique]) -> dict[str, str]:
    """The flags that would change none of these techniques, each with what it is for."""
    check_choice("model", model, MODELS)
    unused = {}
    if not any(technique.head == "gr" for technique in techniques):
        unused |= dict.fromkeys(("reversal", "adversary"), "--head=gr")
    if not MODELS[model].trains_layers and all(each.convex for each in techniques):
        unused["learning_rate"] = "networks, DR, GR and your own heads. Others are solved exactly"
    return unused


def check_used(grid: Sequence[Options], flags: Mapping[str, Any]) -> None:
    for flag, purpose in unused_flags(grid[0].model, [each.technique for each in grid]).items():
        if flags.get(flag) is not None:
            raise ModaError(f"--{flag} would change nothing here. It is for {purpose}.")


def _own_flags(model: str, **flags: Any) -> dict[str, Any]:
    """The model's own flags with their defaults. One that it would ignore is refused."""
    given = {flag: value for flag, value in flags.items() if value is not None}
    takes = MODELS[model].takes
    for flag, value in given.items():
        if flag not in takes and (flag, value) not in [("dsnorm", False), ("fusion", "none")]:
            users = listed(name for name, kind in MODELS.items() if flag in kind.takes)
            raise ModaError(
                f"--model={model} takes no --{flag}. That is for {users or 'no model'}."
            )
    if "vectors" in takes and "vectors" not in given:
        raise ModaError(
            f"--model={model} needs --vectors: a file of word vectors, or a Hugging Face encoder "
            "such as google-bert/bert-base-uncased."
        )
    check_choice("fusion", given.get("fusion", "none"), get_args(FusionMode))
    if (model, given.get("fusion")) == ("average", "fixed"):
        raise ModaError("--model=average has no encoder to hold fixed. Use --fusion=joint or none.")
    for flag in ("epochs", "batch_size", "sentence_width", "max_terms"):
        check_at_least(flag, given.get(flag, 1), int((model, flag) != ("frozen", "max_terms")))
    # A CNN has three sizes of filter, and a BiLSTM two directions.
    if given.get("sentence_width", 0) % (parts := 3 if model == "cnn" else 2):
        raise ModaError(f"--model={model} needs a --sentence_width that is a multiple of {parts}.")
    return takes | given
