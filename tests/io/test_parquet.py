import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.io.tables import parquet
from moda_jax.io.tables.folders import parquet_files
from moda_jax.io.tables.reading import read_batches, read_table


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_a_partitioned_folder_reads_as_arrow_reads_it(tmp_path):
    outlets = ["a/b", None, "Zoë & co", "a/b"]
    rows = pa.table({"text": [*"wxyz"], "outlet": outlets, "kind": [*"pqpq"]})
    pq.write_to_dataset(rows, tmp_path, ["outlet", "kind"])
    for name in ("_SUCCESS", ".part.parquet", "README.txt"):
        (tmp_path / name).write_text("no table")
    put(tmp_path / "_temporary" / "0.parquet", other=[1])
    assert read_table(tmp_path).sort_by("text").to_pylist() == rows.to_pylist()


def test_files_stream_in_sorted_order_with_one_set_of_types(tmp_path, monkeypatch):
    put(tmp_path / "b" / "0.pq", n=[2.5], text=pa.array(["c"]).dictionary_encode())
    put(tmp_path / "a.parquet", text=["a", "b"], n=[None, None], __index_level_0__=[3, 1])
    put(tmp_path / "c.parquet", text=pa.array(["d"], pa.large_string()), n=[7])
    files = parquet_files(tmp_path)
    assert [file.name for file in files] == ["a.parquet", "0.pq", "c.parquet"]
    assert parquet_files(files[0]) == parquet_files(tmp_path / "absent") == []
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1)
    batches = list(read_batches(tmp_path, ["text"]))
    assert len(batches) >= 3
    table = pa.concat_tables(batches)
    assert table.to_pydict() == {"text": [*"abcd"], "n": [None, None, 2.5, 7]}
    assert pa.concat_tables(read_batches(tmp_path, ["text"], files=files[2:])).equals(table[3:])


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda at: put(at / "z.parquet", body=["x"]), "z.parquet differ.*'body', 'text'"),
        (lambda at: put(at / "year=1" / "z.parquet", text=["x"]), "differ.*'year'"),
        (lambda at: put(at / "z.parquet", text=[1]), "z.parquet has another type.*text"),
        (lambda at: (at / "z.parquet").write_text("PAR1"), "Cannot read.*z.parquet"),
        (lambda at: (at / "essay.txt").write_text("x"), "both texts"),
        (lambda at: (at / "_delta_log").mkdir(), "Delta table"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused_before_its_first_row(tmp_path, add, message):
    put(tmp_path / "a.parquet", text=["x"])
    add(tmp_path)
    with pytest.raises(ModaError, match=message):
        next(read_batches(tmp_path, ["text"]))


def test_predict_takes_a_folder_and_does_not_write_into_it(moda, bundle_path, target, tmp_path):
    for number in range(2):
        put(tmp_path / "parts" / f"{number}.parquet", text=target["text"][5 * number :][:5])
    predict = f"predict --bundle={bundle_path} --data=parts"
    assert moda(f"{predict} --out=scores.parquet").status == 0
    expected = moda_jax.predict(bundle_path, target[:10])["p_positive"].tolist()
    assert pq.read_table("scores.parquet")["p_positive"].to_pylist() == expected
    assert "part of the table" in moda(f"{predict} --out=parts/new/scores.parquet").err
