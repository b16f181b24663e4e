"""Loading the bundles that a consumer names, to adapt or to stack."""

import os
from pathlib import Path
from typing import Any

from moda_jax.adapting.members import Named
from moda_jax.errors import ModaError
from moda_jax.study.names import ClassNames, class_mapping, label_key
from moda_jax.workflows.load import load


def load_members(given: Any, classes: ClassNames, method: str = "auto") -> list[Named]:
    """Each bundle under its file's name. With several, `classes` renames those that each has."""
    sources = [] if given is None else given if isinstance(given, list | tuple) else [given]
    models = [load(each, classes=classes if len(sources) == 1 else None) for each in sources]
    if classes and len(models) > 1:
        names = [*{label_key(name): name for model in models for name in model.classes}.values()]
        new = {
            label_key(names[n]): to for n, to in class_mapping(classes, names, "classes").items()
        }
        owns = ({c: new[label_key(c)] for c in m.classes if label_key(c) in new} for m in models)
        models = [load(each, classes=own) for each, own in zip(sources, owns, strict=True)]
    if method == "finetune" and not (len(models) == 1 and models[0].instrument.has_layers):
        raise ModaError("This model has no layers to fine-tune. Use --method=refit or auto.")
    if any(model.adaptation and model.adaptation.folded for model in models):
        raise ModaError(
            "This model's weights were fitted to a consumer's labels, by fine-tuning or before an "
            "export, and those labels would flatter it. Adapt the producer's bundle."
        )
    names = (Path(each).name if isinstance(each, str | os.PathLike) else "" for each in sources)
    return [Named(name or "bundle", model) for name, model in zip(names, models, strict=True)]
