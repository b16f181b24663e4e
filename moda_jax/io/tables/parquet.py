"""A Parquet file, or a folder of them as Spark, DuckDB and Arrow write it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from moda_jax.arrow import BATCH_BYTES
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import strings
from moda_jax.io.tables.folders import files_below
from moda_jax.io.text_files import reading

EXTENSIONS = (".parquet", ".pq")

_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# pandas writes it only for the parts that were filtered or sorted.
_UNNAMED_INDEX = "__index_level_0__"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS


def parquet_files(path: str | os.PathLike[str]) -> list[Path]:
    """The Parquet files below a folder, in the order of their rows; none if it is no folder.

    Hidden names, and names such as `_SUCCESS` and `_temporary`, are passed over.
    """
    return files_below(Path(path), is_parquet, skipped="._") if Path(path).is_dir() else []


def read_parquet(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    return _gathered(_pieces(path))


def read_parquet_folder(folder: Path, files: Sequence[Path] | None = None) -> Iterator[pa.Table]:
    """Read all of `parquet_files`, or only `files`, with the columns and types of the whole.

    A subfolder named `year=2020` adds a column of text.
    """
    if (folder / "_delta_log").is_dir():
        raise ModaError(f"{folder} is a Delta table, whose files hold old rows too. Export it.")
    every_file = parquet_files(folder)
    schema = _shared_schema(folder, every_file)

    def conformed() -> Iterator[pa.Table]:
        yield schema.empty_table()
        for file in every_file if files is None else files:
            partitions = _partitions(folder, file)
            with reading(file):
                for piece in _pieces(file):
                    yield _with_partitions(piece, partitions).select(schema.names).cast(schema)

    return _gathered(conformed())


def _pieces(path: Path) -> Iterator[pa.Table]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        yield pa.Table.from_batches([], file.schema_arrow)
        for batch in file.iter_batches(1024, use_threads=False):
            yield pa.Table.from_batches([batch])


def _gathered(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Stored sizes say little about repeated texts, so gather small reads into a batch."""
    pending, size = [], 0
    for piece in pieces:
        if size >= BATCH_BYTES:
            yield pa.concat_tables(pending)
            pending, size = [], 0
        pending.append(piece)
        size += piece.nbytes
    yield pa.concat_tables(pending)


def _shared_schema(folder: Path, files: Sequence[Path]) -> pa.Schema:
    """Read every footer first, so that the last file cannot fail a long run."""
    shared = _schema(folder, files[0])
    for file in files[1:]:
        schema = _schema(folder, file)
        if differing := sorted({*schema.names} ^ {*shared.names}):
            raise ModaError(
                f"{files[0]} and {file} differ in their columns: only one has {listed(differing)}. "
                "Give a folder that holds the parts of one table and no other."
            )
        try:
            shared = pa.unify_schemas([shared, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise ModaError(
                f"A column of {file} has another type than in the files before it ({error}). "
                "Write every part with the same types."
            ) from error
    return shared


def _schema(folder: Path, file: Path) -> pa.Schema:
    from pyarrow.parquet import read_schema

    with reading(file):
        empty = pa.Table.from_batches([], read_schema(file))
    if len({*empty.column_names}) < empty.num_columns:
        raise ModaError(f"{file} has two columns of one name. Rename one.")
    fields = _with_partitions(empty, _partitions(folder, file)).schema
    return pa.schema(
        (field.name, field.type.value_type if pa.types.is_dictionary(field.type) else field.type)
        for field in fields
        if field.name != _UNNAMED_INDEX
    )


def _partitions(folder: Path, file: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part)
    return {
        unquote(name): None if value == _MISSING_PARTITION else unquote(value)
        for name, value in pairs
    }


def _with_partitions(table: pa.Table, partitions: dict[str, str | None]) -> pa.Table:
    for name, value in partitions.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(strings([value])[0], len(table)))
    return table
