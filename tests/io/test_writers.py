from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from moda_jax import ModaError
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.io.tables.writing import write_table

TEXTS = ["=1+1", "{=A1}", "@SUM(A1)", "-2+3", "<script>", "http://example.org"]


def test_text_stays_text_in_a_workbook(tmp_path):
    table = pa.table({"text": TEXTS, "id": [2**60 + 1] * 6, "label": [""] * 6})
    write_table(tmp_path / "t.xlsx", [table], to_fill_in={"label": ["a, b", "=c"]})
    sheet, options = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"][1:]] == [
        (text, "s", None) for text in TEXTS
    ]
    assert sheet["B2"].value == str(2**60 + 1)
    (validation,) = sheet.data_validations.dataValidation
    assert (str(validation.sqref), validation.formula1) == ("C2:C7", f"{options.title}!$A$1:$A$2")
    assert [cell.value for cell in options["A"]] == ["a, b", "=c"]


def test_a_csv_for_people_guards_formulas(tmp_path):
    write_table(tmp_path / "t.csv", [pa.table({"text": [*TEXTS, "-1"]})], guard_formulas=True)
    assert pd.read_csv(tmp_path / "t.csv")["text"].tolist() == [
        *("'=1+1", "{=A1}", "'@SUM(A1)", "'-2+3", "<script>", "http://example.org", "-1")
    ]


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    write_table(tmp_path / "t.xlsx", [pa.table({"text": ["earlier"]})])
    earlier = (tmp_path / "t.xlsx").read_bytes()
    with pytest.raises(ModaError, match="32,767 characters"):
        write_table(tmp_path / "t.xlsx", [pa.table({"text": ["x" * 40_000]})])
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("t.xlsx", earlier)]


def test_a_workbook_has_no_time_of_writing(tmp_path):
    write_table(tmp_path / "t.xlsx", [pa.table({"text": TEXTS})])
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").properties.created.year == 1980


@pytest.mark.parametrize(
    ("out", "texts", "message"),
    [
        ("t.xlsx", ["a", "x" * 32_768], "row 2 has over 32,767 characters in 'text'"),
        ("t.sav", ["a", "é" * 20_000], "row 2 has over 32,767 bytes"),
        ("t.xlsx", ["a"] * 1_048_576, "1,048,575 rows"),
    ],
    ids=["cell", "bytes", "rows"],
)
def test_what_a_format_cannot_hold_is_refused_before_scoring(
    moda, bundle_path, monkeypatch, out, texts, message
):
    write_table(Path("in.parquet"), [pa.table({"text": texts})])
    monkeypatch.delattr(Linear, "read")
    assert message in moda(f"predict --bundle={bundle_path} --data=in.parquet --out={out}").err
