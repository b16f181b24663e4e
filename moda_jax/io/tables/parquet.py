"""A Parquet file, or the parts of one table as Spark, DuckDB and Arrow write them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_schema

from moda_jax.arrow import BATCH_BYTES
from moda_jax.errors import ModaError, listed
from moda_jax.io.files import File, reading

EXTENSIONS = (".parquet", ".pq")

_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# pandas writes it only for the parts that were filtered or sorted.
_UNNAMED_INDEX = "__index_level_0__"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS


def read_parquet(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Stored sizes say little about repeated texts, so gather small reads into a batch."""
    pending, size = [], 0
    with reading(file), ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as opened:
        for piece in opened.iter_batches(1024, use_threads=False):
            if size >= BATCH_BYTES:
                yield pa.Table.from_batches(pending)
                pending, size = [], 0
            pending.append(piece)
            size += piece.nbytes
        yield pa.Table.from_batches(pending, opened.schema_arrow)


def read_parquet_parts(
    folder: Path, parts: Sequence[Path], only: Sequence[Path] | None
) -> Iterator[pa.Table]:
    """Read all the `parts`, or `only` some. A subfolder named `year=2020` adds a column of text."""
    schema = _shared_schema(folder, parts)
    for part in parts if only is None else only:
        for batch in read_parquet(File(part), ()):
            yield (
                _with_partitions(batch, part.relative_to(folder)).select(schema.names).cast(schema)
            )


def _shared_schema(folder: Path, parts: Sequence[Path]) -> pa.Schema:
    """Read every footer first, so that the last file cannot fail a long run."""
    shared = _schema(folder, parts[0])
    for part in parts[1:]:
        schema = _schema(folder, part)
        if differing := sorted({*schema.names} ^ {*shared.names}):
            raise ModaError(
                f"{parts[0]} and {part} differ in their columns: only one has {listed(differing)}. "
                "Give a folder that holds the parts of one table and no other."
            )
        try:
            shared = pa.unify_schemas([shared, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise ModaError(
                f"A column of {part} has another type than in the files before it ({error}). "
                "Write every part with the same types."
            ) from error
    return shared


def _schema(folder: Path, part: Path) -> pa.Schema:
    with reading(part):
        empty = pa.Table.from_batches([], read_schema(part))
    if len({*empty.column_names}) < empty.num_columns:
        raise ModaError(f"{part} has two columns of one name. Rename one.")
    return pa.schema(
        (field.name, field.type.value_type if pa.types.is_dictionary(field.type) else field.type)
        for field in _with_partitions(empty, part.relative_to(folder)).schema
        if field.name != _UNNAMED_INDEX
    )


def _with_partitions(table: pa.Table, part: Path) -> pa.Table:
    for name, value in (map(unquote, p.split("=", 1)) for p in part.parts[:-1] if "=" in p):
        if name not in table.column_names:
            cell = pa.scalar(None if value == _MISSING_PARTITION else value, pa.large_string())
            table = table.append_column(name, pa.repeat(cell, len(table)))
    return table
