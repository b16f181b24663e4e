"""The same work on one device, on four, and in two processes on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moda_jax
from moda_jax.runtime import checkpoints, hosts
from tests import corpora


def work(base, folder):
    checkpoints._FEWEST_SECONDS = 0
    source, texts = corpora.source_rows(60), corpora.domain_rows("tweets", 40)["text"]
    bundles = [
        each.bundle for each in moda_jax.sweep(source, recipe="paper", checkpoints=folder / "sweep")
    ]
    assert len(list(moda_jax.sweep(source, recipe="paper", checkpoints=folder / "sweep"))) == 3
    for _ in range(2):  # The second run resumes.
        # A step of this batch is 8 rows, which every number of devices here divides.
        options = {"model": "encoder", "base": base, "epochs": 1, "batch_size": 35}
        bundles.append(moda_jax.train(source, checkpoints=folder / "run", **options))
        hosts.wait_for_all()
    return np.stack([moda_jax.predict(bundle, texts)["p_positive"] for bundle in bundles])


def run_together(command, count, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = [
        [f"--coordinator={address}", f"--hosts={count}", f"--host={n}"] for n in range(count)
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", *map(str, command), *flags * (count > 1)],
            cwd=Path(__file__).parents[2],
            env=os.environ | environment | {"JAX_PLATFORMS": "cpu"},
        )
        for flags in cluster
    ]
    try:
        assert [process.wait(240) for process in processes] == [0] * count
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def on_one_device(tiny_bert, tmp_path_factory):
    return work(tiny_bert, tmp_path_factory.mktemp("alone"))


@pytest.mark.parametrize(("processes", "devices"), [(1, 4), (2, 1)])
def test_sweeps_and_fine_tuning_agree(on_one_device, tiny_bert, tmp_path, processes, devices):
    command = ["tests.runtime.test_hosts", tiny_bert, tmp_path]
    run_together(command, processes, JAX_NUM_CPU_DEVICES=str(devices))
    for host in range(processes):
        assert_allclose(np.load(tmp_path / f"{host}.npy"), on_one_device, atol=1e-4)


def test_two_hosts_predict_a_folder_of_parquet_files(bundle_path, target, tmp_path):
    (tmp_path / "rows").mkdir()
    for number in range(3):
        target[500 * number :][:500].to_parquet(
            tmp_path / "rows" / f"{number}.parquet", index=False
        )
    files = [f"--data={tmp_path / 'rows'}", f"--out={tmp_path / 'out.parquet'}"]
    run_together(["moda_jax", "predict", f"--bundle={bundle_path}", *files], 2)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), moda_jax.predict(bundle_path, tmp_path / "rows")
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.parquet", "rows"]


def test_half_of_a_cluster_is_refused(moda):
    run = moda("predict --bundle=b --data=d --out=o.csv --hosts=2")
    assert (run.status, "--coordinator" in run.err) == (2, True)


if __name__ == "__main__":
    base, folder, *flags = sys.argv[1:]
    if flags:
        address, count, number = (flag.partition("=")[2] for flag in flags)
        hosts.join(address, int(count), int(number))
    np.save(Path(folder) / f"{hosts.position()[0]}.npy", work(base, Path(folder)))
