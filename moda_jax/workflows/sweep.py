"""`sweep`: a model for each held-out domain, technique and seed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path
from typing import Any, NamedTuple

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, check_seed, listed
from moda_jax.io.bundle_folder import Stored
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import Names
from moda_jax.io.tables.frames import Data
from moda_jax.pretrained.hub import Pinned, could_be_on_hub, locate
from moda_jax.runtime import hosts
from moda_jax.runtime.checkpoints import Checkpoints, fingerprint
from moda_jax.runtime.devices import precision
from moda_jax.study.sketch import Sketch
from moda_jax.training.corpus import Corpus
from moda_jax.training.flags import check_used, training_options
from moda_jax.training.heads.choice import HeadLike
from moda_jax.training.inputs import read_corpus
from moda_jax.training.linear.held_out import GridCell, train_without_domains
from moda_jax.workflows.train import check_converged, trained


class SweptBundle(NamedTuple):
    """A bundle that was tuned and trained without `domain`. `head` is as it was given."""

    domain: str
    head: HeadLike
    dsnorm: bool
    seed: int
    bundle: Bundle


def sweep(
    data: Data,
    techniques: Sequence[tuple[HeadLike, bool | None]] = (("dsbias", None),),
    seeds: Sequence[int] = (0,),
    *,
    held_out: Sequence[str] | None = None,
    checkpoints: PathLike | None = None,
    unlabelled: Names | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: str = "label",
    domain_column: str = "domain",
    **training: Any,
) -> Iterator[SweptBundle]:
    """Train without each domain in turn, for each technique and seed.

    For the paper's linear model, the whole grid, with its penalties and folds, is spread over
    the devices. Other models are trained one at a time, each on all the devices.

    Args:
        data: A table or its path.
        techniques: Pairs of `train`'s `head`, which may be your own, and `dsnorm`.
        held_out: The domains to hold out, if not all.
        checkpoints: A folder for finished work, which a rerun with the same inputs takes up.
        training: `train`'s other keywords, such as `model` and `recipe`.
        seeds: Each technique is trained with each of these.
        unlabelled, sheet, encoding, text_column, label_column, domain_column: As for `train`.

    In the folder that `moda demo` leaves:

    >>> [cell.head for cell in sweep("source.csv", [("intercept", False)], recipe="paper")]
    ['intercept', 'intercept', 'intercept']
    """
    if (
        "seed" in training
        or not (len(techniques) and len(seeds))
        or not all(isinstance(each, tuple | list) for each in techniques)
    ):
        raise ModaError(
            'Give techniques as pairs, such as [("dsbias", True)], and seeds as a list.'
        )
    for seed in seeds:
        check_seed(seed)
    chosen = [
        training_options(head=head, dsnorm=dsnorm, checkpoints=checkpoints, **training)
        for head, dsnorm in techniques
    ]
    grid = [replace(options, seed=seed) for options, seed in product(chosen, seeds)]
    check_used(grid, training)
    data = as_file(data, sheet, encoding)
    corpus = read_corpus(data, None, None, text_column, label_column, domain_column, unlabelled)
    names = corpus.domain_names
    if len(names) < 2 or not {*(held_out or ())} <= {*names}:
        raise ModaError(
            f"A sweep holds out some of two or more domains. {domain_column!r} has {listed(names)}."
        )
    cells = [GridCell(names.index(name), options) for name in held_out or names for options in grid]
    store = None if checkpoints is None else Checkpoints(checkpoints)
    saved_as = _names_of(cells, corpus) if store else [""] * len(cells)
    hosts.wait_for_all()  # The first host may still be saving an earlier sweep's last cell.
    missing = [c for c, name in zip(cells, saved_as, strict=True) if not (store and name in store)]
    hosts.wait_for_all()  # No host may add a cell while another is still looking.

    if missing and (grid[0].model, grid[0].recipe) == ("linear", "paper"):
        models = _linear_bundles(corpus, missing)
    else:
        models = (trained(corpus.without(domain), options) for domain, options in missing)
    heads = cycle(head for (head, _), _ in product(techniques, seeds))
    for cell, name, head in zip(cells, saved_as, heads, strict=False):
        if store and cell not in missing:
            bundle = Bundle.restore(Stored.from_arrays(store.load(name)))
        else:
            bundle = next(models)
            # An own head's code may change, so only its fits are kept, under their programs.
            if store and hosts.is_first() and cell.options.technique.own is None:
                store.save(name, bundle.stored().as_arrays())
        domain, options = cell
        yield SweptBundle(names[domain], head, options.technique.dsnorm, options.seed, bundle)


def _linear_bundles(corpus: Corpus, cells: Sequence[GridCell]) -> Iterator[Bundle]:
    for cell, model in zip(cells, train_without_domains(corpus, cells), strict=True):
        check_converged(model[1])
        seen = (Sketch.of(corpus.keys[corpus.domains != cell.held_out]),)
        yield Bundle((corpus.variable,), *model, trained_on=seen)


def _names_of(cells: Sequence[GridCell], corpus: Corpus) -> list[str]:
    """A name for each cell's bundle, from all that goes into it."""
    inputs = fingerprint(
        repr([*corpus.texts.to_pylist(), None, *corpus.unlabelled.to_pylist()]),
        (corpus.labels, repr(corpus.variable), corpus.domains, corpus.domain_names),
        _version_of(cells[0].options.source),
        precision(),
    )
    return [fingerprint(inputs, d, replace(options, checkpoints=None)) for d, options in cells]


def _version_of(source: Path) -> object:
    """What tells one state of a pretrained model, or of a file of vectors, from another."""
    if not source.name:
        return None
    files = [each for each in (source, *source.parents) if each.is_file()]  # Or its archive.
    if not files and (source.is_dir() or could_be_on_hub(source)):
        location, folder = locate(source)
        if isinstance(location, Pinned):
            return location.revision
        files = sorted(folder.iterdir())
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
