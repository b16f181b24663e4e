"""`predict` over a folder of Parquet files, shared among hosts that see the same disk."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError
from moda_jax.io.tables.folders import parquet_files
from moda_jax.io.tables.reading import read_batches
from moda_jax.io.tables.writing import write_table
from moda_jax.runtime import hosts
from moda_jax.workflows.predict import scored


def predict_on_hosts(
    model: Bundle, data: Path, scratch: Path, text_columns: Sequence[str]
) -> Iterator[pa.Table] | None:
    """Each host scores a run of files into `scratch`. The first then gets every row, in order."""
    files, (host, count) = parquet_files(data), hosts.position()
    if not files:
        raise ModaError(f"Hosts share a folder of Parquet files, and {data} is none.")
    sizes = np.array([file.stat().st_size for file in files])
    owners = (count * (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1)).astype(int)
    if own := [file for file, owner in zip(files, owners, strict=True) if owner == host]:
        batches = read_batches(data, model.instrument.columns(text_columns), files=own)
        write_table(scratch / f"{host}.parquet", scored(model, batches, text_columns))
    hosts.wait_for_all()

    def gathered() -> Iterator[pa.Table]:
        for owner in np.unique(owners):
            yield from read_batches(scratch / f"{owner}.parquet", ["prediction"])
        shutil.rmtree(scratch)

    return gathered() if host == 0 else None
