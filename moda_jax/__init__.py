"""Moda: modular domain adaptation for measuring text.

The verbs load on first use, so importing `moda_jax.transforms` brings in JAX and no more.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moda_jax.bundle import Bundle as Bundle
    from moda_jax.errors import ModaError as ModaError
    from moda_jax.errors import ModaWarning as ModaWarning
    from moda_jax.page.label import LabellingPage as LabellingPage
    from moda_jax.page.label import label as label
    from moda_jax.runtime.grid import map_grid as map_grid
    from moda_jax.runtime.progress import show_progress as show_progress
    from moda_jax.workflows.adapt import Adaptation as Adaptation
    from moda_jax.workflows.adapt import adapt as adapt
    from moda_jax.workflows.embed import Embedding as Embedding
    from moda_jax.workflows.embed import embed as embed
    from moda_jax.workflows.estimate import Estimation as Estimation
    from moda_jax.workflows.estimate import estimate as estimate
    from moda_jax.workflows.evaluate import evaluate as evaluate
    from moda_jax.workflows.export import export as export
    from moda_jax.workflows.load import load as load
    from moda_jax.workflows.load_encoder import load_encoder as load_encoder
    from moda_jax.workflows.predict import predict as predict
    from moda_jax.workflows.predict import predict_batches as predict_batches
    from moda_jax.workflows.sample import Sample as Sample
    from moda_jax.workflows.sample import sample as sample
    from moda_jax.workflows.save import save as save
    from moda_jax.workflows.shift import Shift as Shift
    from moda_jax.workflows.shift import shift as shift
    from moda_jax.workflows.sweep import sweep as sweep
    from moda_jax.workflows.train import train as train

__version__ = "0.8.0"

_VERBS = (
    *("adapt", "embed", "estimate", "evaluate", "export", "load", "load_encoder", "predict"),
    *("sample", "save", "shift", "sweep", "train"),
)
_HOMES = {verb: f"workflows.{verb}" for verb in _VERBS} | {
    "Adaptation": "workflows.adapt",
    "Bundle": "bundle",
    "Embedding": "workflows.embed",
    "Estimation": "workflows.estimate",
    "LabellingPage": "page.label",
    "ModaError": "errors",
    "ModaWarning": "errors",
    "Sample": "workflows.sample",
    "Shift": "workflows.shift",
    "label": "page.label",
    "map_grid": "runtime.grid",
    "predict_batches": "workflows.predict",
    "show_progress": "runtime.progress",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
