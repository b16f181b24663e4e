"""The paths for accelerators, on 8 CPU devices in a process that tells Moda they are GPUs."""

import functools
import json
import re
import sys
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

DEVICES = 8
GRIDS = [4, 8, 13, 100]
TECHNIQUES = [("dsbias", True), ("gr", False)]
FAULTS = {
    "waits for the host": "callback",
    "multiplies float32 in fewer bits": r"dot_general(?!.*HIGHEST).*xf32>\) ->",
}


def record_programs():
    """From here on, each of Moda's programs is lowered for GPUs and TPUs before it first runs."""
    lowered, original = {}, jax.jit

    def recording(transformation, function, **options):
        compiled = transformation(function, **options)
        named = getattr(function, "func", function)
        if not getattr(named, "__module__", "").startswith("moda_jax"):
            return compiled

        def record(*arguments, **keywords):
            leaves = jax.tree.leaves((arguments, keywords))
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                whole = compiled if transformation is original else original(compiled)
                exported = jax.export.export(whole, platforms=["cuda", "tpu"])
                text = exported(*arguments, **keywords).mlir_module()
                lowered.setdefault(named.__name__, []).extend(
                    fault for fault, pattern in FAULTS.items() if re.search(pattern, text)
                )

        @functools.wraps(function)
        def call(*arguments, **keywords):
            shapes = str(jax.tree.map(np.shape, (arguments, keywords)))
            if shapes not in seen:
                record(*arguments, **keywords)
                seen.add(shapes)
            return compiled(*arguments, **keywords)

        seen = set()
        call.lower = lambda *arguments: record(*arguments) or compiled.lower(*arguments)
        return call

    jax.jit, jax.pmap = (functools.partial(recording, each) for each in (jax.jit, jax.pmap))
    return lowered


def evaluations(cells):
    import moda_jax

    counts = Counter()

    def cell(_, cell):
        jax.debug.callback(lambda number: counts.update([int(number)]), cell["number"])
        return 2 * cell["number"]

    found = moda_jax.map_grid(cell, {"number": range(cells)}, batch=4)
    jax.effects_barrier()
    assert found.tolist() == [*range(0, 2 * cells, 2)]
    return sorted(counts.elements())


def swept():
    import moda_jax
    from tests import corpora

    source = corpora.source_rows(150, classes=tuple("abcde"))
    cells = moda_jax.sweep(source, TECHNIQUES, recipe="paper", adversary="linear", reversal="ramp")
    return [moda_jax.predict(each.bundle, source[:50])["p_a"].tolist() for each in cells]


def work(base, folder):
    found = {"evaluations": [evaluations(cells) for cells in GRIDS], "padding": [], "widths": []}
    found["lowered"] = record_programs()
    jax.default_backend = lambda: "gpu"
    import moda_jax
    from moda_jax.runtime import devices, grid
    from moda_jax.training import corpus
    from moda_jax.training.networks import run
    from tests import corpora

    devices.step_tokens = lambda for_cpu: for_cpu  # A GPU's steps would take minutes here.
    take_steps, parallel = run.take_steps, grid._parallel

    def measured_steps(*arguments):
        *_, batches, _, count = arguments
        is_padding = np.asarray(batches.packed.segments)[:count] < 0
        found["padding"] += is_padding.reshape(count, -1).mean(1).tolist()
        return take_steps(*arguments)

    def measured_turn(function, shared, batches, wanted):
        found["widths"].append([len(batches["l1"][0]), int(wanted.sum())])
        with jax.transfer_guard_device_to_device("disallow"):
            return parallel(function, shared, batches, wanted)

    run.take_steps, grid._parallel = measured_steps, measured_turn
    found["sweep"] = swept()

    source, target = corpora.source_rows(200), corpora.domain_rows("tweets", 100)
    options = {"model": "encoder", "base": base, "recipe": "paper", "head": "gr", "epochs": 1}
    encoder = moda_jax.train(source, **options)
    found["padding"] = found["padding"][:-1]  # An epoch's last step takes what is left.
    run.take_steps = take_steps
    moda_jax.adapt(encoder, corpora.partly_labelled(target, 60), method="refit")
    vectors = corpora.random_vectors(folder / "generic.vec")
    for model, recipe in (("cnn", "paper"), ("bilstm", "best")):
        options = {"model": model, "recipe": recipe, "sentence_width": 6, "epochs": 1}
        moda_jax.train(source, vectors=vectors, **options)

    corpus._TUNING_ROWS = 300  # So that this is a large corpus.
    assert moda_jax.train(source).training.chosen_by.endswith("random rows")
    (folder / "found.json").write_text(json.dumps(found))


@pytest.fixture(scope="module")
def found(tiny_bert, tmp_path_factory):
    from tests.runtime.test_hosts import run_together

    folder = tmp_path_factory.mktemp("accelerators")
    command = ["tests.runtime.test_accelerators", tiny_bert, folder]
    run_together(command, 1, JAX_NUM_CPU_DEVICES=str(DEVICES), MODA_PRECISION="bfloat16")
    return json.loads((folder / "found.json").read_text())


def test_devices_are_kept_busy_by_programs_that_need_no_host(found):
    """One test, so that the workers of a parallel run do not each start the process."""
    assert found["evaluations"] == [[*range(cells)] for cells in GRIDS]
    assert len(found["padding"]) > 10
    assert max(found["padding"]) < 0.15

    # The 150 fits of tuning, with 5 classes each, are one turn that all the devices share.
    assert found["widths"][0] == [19, DEVICES]
    assert_allclose(found["sweep"], swept(), atol=0.02)

    programs = {"take_steps", "apply_flat", "_if_wanted", "fit_adapters", "lsa", "fit_kcca"}
    assert programs | {"fit_rotation"} <= {*found["lowered"]}
    faults = {(name, fault) for name, faults in found["lowered"].items() for fault in faults}
    assert not faults


if __name__ == "__main__":
    work(sys.argv[1], Path(sys.argv[2]))
