"""How a sentence-embedding model was trained to be used, from Sentence Transformers' files."""

import json
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from moda_jax.errors import ModaError, warn
from moda_jax.pretrained.hub import Location, Pinned

DEFAULT_BASE = "intfloat/e5-small-v2"

_POOLING, _LIMITS = "1_Pooling/config.json", "sentence_bert_config.json"
_PROMPTS, _CONFIG = "config_sentence_transformers.json", "config.json"
_MODES = {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}
# The E5 models state their prefix only on their cards.
_E5, _E5_PREFIX = re.compile(r"(?i)(?:^|[/-])e5-(?:small|base|large)(?!.*instruct)"), "query: "
_SHORTEST_WINDOW = 32


class SentenceSettings(NamedTuple):
    """`window` is the longest input in tokens, if the model sets one."""

    pooling: Literal["mean", "first"] = "mean"
    window: int | None = None
    prefix: str = ""


def sentence_settings(location: Location) -> SentenceSettings:
    """A model with none of these files gets the defaults."""
    names = (_POOLING, _LIMITS, _PROMPTS, _CONFIG)
    folder = location.folder(names) if isinstance(location, Pinned) else location
    try:
        pooling, limits, prompts, config = (_settings(folder / name) for name in names)
        window = limits.get("max_seq_length")
        prefix = _prefix(prompts, f"{config.get('_name_or_path', '')} /{Path(str(location)).name}")
        return SentenceSettings(
            _pooling(pooling, location), window and max(int(window), _SHORTEST_WINDOW), prefix
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise ModaError(
            f"The Sentence Transformers settings of {location} are damaged ({error}). Get a fresh "
            "copy."
        ) from error


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _pooling(settings: dict[str, Any], location: Location) -> Any:
    flags = (name.removeprefix("pooling_mode_") for name, on in settings.items() if on is True)
    mode = settings.get("pooling_mode") or "+".join(n for n in flags if n != "include_prompt")
    if mode and str(mode) not in _MODES:
        warn(f"{location} pools its tokens by {mode!r}, which Moda lacks. It takes their mean.")
    return _MODES.get(str(mode), "mean")


def _prefix(settings: dict[str, Any], names: str) -> str:
    """The prompt for classification, or else the model's default one."""
    prompts = {name.casefold(): text for name, text in (settings.get("prompts") or {}).items()}
    default = (settings.get("default_prompt_name") or "").casefold()
    prompt = prompts.get("classification") or prompts.get(default)
    return str(prompt or (_E5_PREFIX if _E5.search(names) else ""))
