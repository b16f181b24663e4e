"""Every public piece, under every transformation and in every type, against a plain reference."""

import importlib
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from tests.core.docstrings import check_docstring
from tests.core.pieces import PIECES

TOLERANCES = {"bfloat16": 0.05, "float32": 1e-3, "float64": 0}
STEP = 1e-5


def public_names():
    """What the manual's table of the core lists."""
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    for module, cell in re.findall(r"(?m)^\| `(moda_jax\.[\w.]+)` \| (.*?) \|", page):
        for name in re.findall(r"`(\w+)`", cell):
            yield getattr(importlib.import_module(module), name)


PUBLIC = list(public_names())


@pytest.fixture(scope="module", params=TOLERANCES)
def dtype(request):
    jax.config.update("jax_disable_most_optimizations", True)
    with jax.enable_x64(request.param == "float64"):
        yield request.param
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()  # Later tests need optimised programs.


class Trial:
    """A piece's inputs in one type, with a direction to differentiate in."""

    def __init__(self, piece, dtype):
        self.piece, self.tolerance = piece, max(TOLERANCES[dtype], piece.accuracy)
        rng, inputs = np.random.default_rng(1), (piece.data, piece.params)
        direction = jax.tree.map(lambda each: rng.normal(size=np.shape(each)), inputs)
        self.inputs, self.direction = jax.tree.map(
            lambda each: np.asarray(each).astype(jnp.dtype(dtype)), (inputs, direction)
        )
        self.value = self.expected()
        self.change = piece.slope * (self.expected(STEP) - self.expected(-STEP)) / (2 * STEP)
        self.weights = rng.normal(size=self.value.shape)

    def expected(self, step=0.0):
        def moved(at, along):
            return at.astype(float) + step * along.astype(float)

        return self.piece.reference(*jax.tree.map(moved, self.inputs, self.direction))

    def loss(self, *inputs):
        return (self.piece.function(*inputs) * self.weights).sum()

    def check(self, found, expected, scale=None):
        limit = self.tolerance * (scale or np.abs(expected).max())
        np.testing.assert_allclose(np.asarray(found, float), expected, rtol=0, atol=limit)

    def check_gradient(self, gradient):
        pairs = zip(*map(jax.tree.leaves, (gradient, self.direction)), strict=True)
        terms = np.concatenate([(np.asarray(a, float) * b.astype(float)).ravel() for a, b in pairs])
        self.check(terms.sum(), (self.change * self.weights).sum(), 2 * np.linalg.norm(terms))


def under_jit(trial):
    found = jax.jit(trial.piece.function)(*trial.inputs)
    trial.check(found, trial.value)
    if trial.inputs[0].dtype == float and trial.piece.accuracy < 0.01:
        assert found.dtype == float


def under_vmap(trial):
    data, params = trial.inputs
    other = (1.25 * data).astype(data.dtype)
    found = jax.jit(jax.vmap(trial.piece.function, (0, None)))(np.stack([data, other]), params)
    trial.check(found[0], trial.value)
    trial.check(found[1], trial.piece.reference(*jax.tree.map(np.float64, (other, params))))


def under_grad(trial):
    trial.check_gradient(jax.jit(jax.grad(trial.loss, (0, 1)))(*trial.inputs))


def under_jvp(trial):
    found = jax.jit(jax.jvp, static_argnums=0)(trial.piece.function, trial.inputs, trial.direction)
    trial.check(found[1], trial.change)


def under_pmap(trial):
    data, params = trial.inputs
    trial.check(
        jax.pmap(trial.piece.function, in_axes=(0, None))(data[None], params)[0], trial.value
    )


def under_shard_map(trial):
    """As in data-parallel training: the data differs by device, and the parameters do not."""

    def on_device(data, params):
        return trial.piece.function(data[0], params)[None]

    mesh, rows = Mesh(np.array(jax.devices()[:1]), ("rows",)), PartitionSpec("rows")
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows)

    def loss(data, params):
        value = sharded(data[None], params)[0]
        return (value * trial.weights).sum(), value

    if trial.piece.lacks == "grad":
        value = jax.jit(loss)(*trial.inputs)[1]
    else:
        gradient, value = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(*trial.inputs)
        trial.check_gradient(gradient)
    trial.check(value, trial.value)


@pytest.mark.parametrize("transformation", ["jit", "vmap", "grad", "jvp", "pmap", "shard_map"])
@pytest.mark.parametrize("name", PIECES)
def test_a_piece_matches_its_reference(name, dtype, transformation):
    trial, run = Trial(PIECES[name], dtype), globals()[f"under_{transformation}"]
    if transformation == trial.piece.lacks:
        with pytest.raises((TypeError, ValueError), match="(?i)forward-mode|reverse-mode"):
            run(trial)
    else:
        run(trial)


def test_no_public_piece_is_left_out():
    covered = {each for piece in PIECES.values() for each in piece.covers}
    records = {"HeadOutput", "Rows", "TransformerConfig"}
    assert len(PUBLIC) > 25
    assert {each.__name__ for each in PUBLIC if each not in covered} == records


@pytest.mark.parametrize("piece", PUBLIC, ids=lambda piece: piece.__name__)
def test_a_docstring_names_every_argument_and_has_an_example(piece):
    check_docstring(piece)
