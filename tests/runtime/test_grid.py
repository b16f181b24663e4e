import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import moda_jax
from moda_jax.runtime import grid
from tests import corpora

GRID = {"rate": [0.1, 0.2, 0.5], "seed": [1, 2, 3, 4, 5]}
TECHNIQUES = [("intercept", False), ("dsbias", True), ("dr", False)]


def cell(shared, cell):
    noise = jax.random.normal(jax.random.key(cell["seed"]), shared.shape)
    return {"values": cell["rate"] * shared + noise, "seed": cell["seed"]}


@pytest.fixture
def turns(monkeypatch):
    """Counts the calls on the devices, and is interrupted at the number in `stop`."""
    calls, original = type("Calls", (list,), {"stop": None})(), grid._parallel

    def counted(function, *arguments):
        if len(calls) == calls.stop:
            calls.stop = None
            raise KeyboardInterrupt
        calls.append(function)
        return original(function, *arguments)

    monkeypatch.setattr(grid, "_parallel", counted)
    return calls


def test_a_grid_equals_a_loop():
    found = moda_jax.map_grid(cell, GRID, np.arange(3.0), batch=4)
    expected = [
        [cell(jnp.arange(3.0), {"rate": rate, "seed": seed})["values"] for seed in GRID["seed"]]
        for rate in GRID["rate"]
    ]
    assert_allclose(found["values"], expected, atol=1e-6)


@pytest.mark.parametrize(("memory", "calls"), [(1, 15), (1 << 30, 1)])
def test_an_accelerator_takes_as_many_cells_as_fit(memory, calls, turns, monkeypatch):
    monkeypatch.setattr(grid.devices, "on_cpu", lambda: False)
    monkeypatch.setattr(grid.devices, "spare_bytes", lambda: memory)
    assert moda_jax.map_grid(cell, GRID, np.ones(3))["seed"].tolist() == [GRID["seed"]] * 3
    assert len(turns) == calls


def test_a_seed_that_would_wrap_around_is_refused():
    with pytest.raises(moda_jax.ModaError, match="too large for 32 bits"):
        moda_jax.map_grid(cell, {"rate": [1], "seed": [1, 2**32 + 1]}, np.ones(1))


def test_a_grid_resumes_and_never_takes_up_other_work(tmp_path, turns):
    def run(function=cell, shared=1.0):
        return moda_jax.map_grid(function, GRID, np.full(3, shared), batch=4, checkpoints=tmp_path)

    turns.stop = 3
    with pytest.raises(KeyboardInterrupt):
        run()
    first = run()["values"]
    assert len(turns) == 4
    assert_allclose(run(shared=2.0)["values"][0] - first[0], 0.1, atol=1e-6)
    assert_allclose(
        run(lambda shared, each: 2 * cell(shared, each)["values"]), 2 * first, atol=1e-6
    )


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e4m3fn, jnp.complex64, bool])
def test_a_grid_resumes_results_of_any_type(dtype, tmp_path, turns):
    def typed(_, cell):
        return jnp.array([cell["rate"], 0]).astype(dtype)

    first, again = (moda_jax.map_grid(typed, GRID, batch=15, checkpoints=tmp_path) for _ in "ab")
    assert (len(turns), again.dtype, again.shape) == (1, dtype, (3, 5, 2))
    assert again.tobytes() == first.tobytes()


def test_a_sweep_gives_what_train_gives_and_resumes(source, target, tmp_path, turns):
    def swept(rows=source):
        return list(moda_jax.sweep(rows, TECHNIQUES, recipe="paper", checkpoints=tmp_path))

    turns.stop = 5
    with pytest.raises(KeyboardInterrupt):
        swept()
    cells = swept()
    # The one turn that was under way is lost.
    assert len(turns) == 1 + len(list(tmp_path.glob("*.safetensors"))) - len(cells)
    count = len(turns)
    assert [each[:4] for each in swept()] == [each[:4] for each in cells]
    assert len(turns) == count

    for domain, head, dsnorm, _, bundle in cells[3:6]:
        rows = source[source["domain"] != domain]
        alone = moda_jax.train(rows, recipe="paper", head=head, dsnorm=dsnorm)
        assert bundle.training.chosen == alone.training.chosen
        assert bundle.stored().terms == alone.stored().terms
        ours, theirs = (moda_jax.adapt(b, target[:300], method="bias") for b in (bundle, alone))
        assert (
            ours.predictions["p_positive"] - theirs.predictions["p_positive"]
        ).abs().mean() < 0.02


def test_a_sweep_of_another_model_trains_one_at_a_time(source, bundle):
    rows = corpora.source_rows()
    rows.loc[len(rows)] = ("a text", "positive", "extra")
    [only] = moda_jax.sweep(rows, held_out=["extra"])
    assert only.bundle.training == bundle.training
