import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moda_jax import ModaError
from moda_jax.io.tables import delimited
from moda_jax.io.tables.columns import text_of
from moda_jax.io.tables.reading import read_batches, read_table
from moda_jax.io.tables.writing import write_table

# `test_real_files.py` checks what is said of these files. Here only the rows matter.
pytestmark = pytest.mark.filterwarnings("ignore::moda_jax.errors.ModaWarning")

WANTED = ["text", "label"]
ROWS = [
    {"id": "007", "text": "NA", "label": "None"},
    {"id": "1e3", "text": "null", "label": "a"},
    {"id": "1.50", "text": 'the café’s "best", she said;\nreally', "label": ""},
    {"id": "2020-01-02", "text": "", "label": "a"},
    {"id": "x", "text": "=1+1", "label": "{=A1}"},
]


def as_csv(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, WANTED).to_pylist()

    return read


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_separators_and_encodings(read, delimiter, encoding):
    assert read(as_csv(delimiter=delimiter).encode(encoding)) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        "Reviews, March\n\n" + as_csv(),
        "Text\n,,\n" + as_csv(),
        "```csv\n" + as_csv() + "```\n",
        "sep=;\n" + as_csv(delimiter=";"),
        as_csv().replace("\r\n", "\r\n\r\n,,\r\n  \r\n"),
        as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
        as_csv().replace('really",', 'really"').rstrip(),
    ],
)
def test_titles_empty_rows_and_short_rows_change_nothing(read, content):
    assert read(content) == ROWS


def test_a_legacy_encoding_that_shows_late(read):
    rows = read(
        ("text,label\n" + "plain words,a\n" * 40_000 + "the café’s menu,b\n").encode("cp1252")
    )
    assert rows[-1]["text"] == "the café’s menu"


@pytest.mark.parametrize(
    "texts",
    [['"open', "middle", 'close"'], ['"Great" film', '5" disk', '"never closed'], ['"', "a", '"']],
)
@pytest.mark.parametrize("text_last", [False, True])
def test_stray_quotes_in_a_tab_file_lose_no_row(read, texts, text_last):
    lines = [("text", "label"), *((text, "a") for text in texts)]
    content = "".join("\t".join(line[::-1] if text_last else line) + "\n" for line in lines)
    assert read(content, "table.tsv") == [{"text": text, "label": "a"} for text in texts]


def test_one_column_keeps_commas_and_empty_texts(read):
    rows = read('text\nyes, please; now\n""\n"two\nlines"\n')
    assert [row["text"] for row in rows] == ["yes, please; now", "", "two\nlines"]


def test_a_very_long_cell(read):
    rows = [{"text": "long,\n" * 2_000_000, "label": "a"}, {"text": "short", "label": "b"}]
    assert read(as_csv(rows)) == rows


@given(
    st.lists(
        st.tuples(st.text('ab ,;\t"\n\ré', max_size=9), st.sampled_from("xy")),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from(",;"),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, cells, delimiter):
    rows = [{"text": text, "label": label} for text, label in cells]
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_bytes(as_csv(rows, delimiter=delimiter).encode("utf-8-sig"))
    assert read_table(path, WANTED).to_pylist() == rows


def test_blocks_end_anywhere(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_BYTES", 1)
    line = '5" disk,a\n"one\ntwo ""2""\nthree",b\n'
    (tmp_path / "t.csv").write_text("text,label\n" + line * 9000)
    batches = list(read_batches(tmp_path / "t.csv", WANTED))
    assert len(batches) > 3
    assert (
        pa.concat_tables(batches)["text"].to_pylist() == ['5" disk', 'one\ntwo "2"\nthree'] * 9000
    )


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("text,label\nfine,a\nwell, no,b\n", "t.csv", "Line 3 .* fills 3"),
        ('text,label\n"open,a\nx, "y" z,b\n', "t.csv", "Line 2 .* quote"),
        ("", "t.csv", "empty"),
        (bytes(range(256)) * 9, "t.csv", "not a text file"),
        ('{"text": "a"}\n{"text": ', "t.jsonl", "Line 2"),
        pytest.param("[" * 200_000, "t.json", "Cannot read", id="deeply nested"),
        ("[1, 2]", "t.json", "no table"),
        (gzip.compress(b"text\n" * 999, mtime=0)[:30], "t.csv.gz", "Cannot read"),
        *(("junk", f"t.{kind}", "Cannot read") for kind in ("parquet", "xlsx", "dta", "sav")),
    ],
)
def test_bad_files_name_the_cause(read, content, name, message):
    with pytest.raises(ModaError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    "kind", ["csv", "tsv", "csv.gz", "json", "jsonl", "jsonl.gz", "parquet", "xlsx", "dta", "sav"]
)
def test_every_format_round_trips(tmp_path, kind):
    table = pa.Table.from_pylist(ROWS)
    write_table(tmp_path / f"t.{kind}", [table[:0], table[:2], table[2:]])
    assert read_table(tmp_path / f"t.{kind}", WANTED).to_pylist() == ROWS


@pytest.mark.parametrize("orient", ["records", "columns", "table"])
def test_json_layouts(read, orient):
    rows = read(pd.DataFrame(ROWS).to_json(orient=orient), "t.json")
    assert [{name: row[name] for name in ROWS[0]} for row in rows] == ROWS


def test_json_lines_come_out_as_they_went_in(tmp_path):
    records = [
        {"text": "half \ud83d", "n": 1, "id": 2**60 + 1, "big": 2**70, "mixed": "a"},
        {"text": "b", "n": 0.5, "id": None, "big": 1, "mixed": 5, "late": {"tags": ["a"]}},
    ]
    (tmp_path / "in.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    table = read_table(tmp_path / "in.jsonl")
    assert text_of(table, "mixed").to_pylist() == ["a", "5"]
    for kind in ("parquet", "xlsx", "csv", "jsonl"):
        write_table(tmp_path / f"out.{kind}", [table])
    found = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert repr(found) == repr([records[0] | {"text": "half ?", "late": None}, records[1]])


@pytest.mark.parametrize(
    "content",
    [",text,type\n0,good,photo\n1,bad,text\n2,fine,photo\n", "text\nhi\nno, text, none\nbye\n"],
)
def test_a_row_of_data_is_never_the_header(read, content):
    assert len(read(content)) == 3


def test_a_workbook_with_notes_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["My study"], [], ["Text", "LABEL"], ["fine", 1], [], [12, 0.5]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", WANTED)
    assert [text_of(table, name).to_pylist() for name in WANTED] == [["fine", "12"], ["1", "0.5"]]


def test_spss_codes_become_their_labels(tmp_path):
    frame = pd.DataFrame({"text": ["a", "b"], "label": [1.0, None]})
    pyreadstat.write_sav(
        frame, str(tmp_path / "t.sav"), variable_value_labels={"label": {1.0: "good"}}
    )
    assert text_of(read_table(tmp_path / "t.sav"), "label").to_pylist() == ["good", ""]


def test_a_folder_of_texts(tmp_path):
    (tmp_path / "pos").mkdir()
    for name, text in {
        "pos/b.txt": "two\nlines",
        "a.TXT": "",
        "._a.txt": "junk",
        "x.md": "no",
    }.items():
        (tmp_path / name).write_bytes(text.encode())
    assert read_table(tmp_path).to_pylist() == [
        {"file": "a.TXT", "folder": "", "text": ""},
        {"file": "pos/b.txt", "folder": "pos", "text": "two\nlines"},
    ]


def test_a_missing_column_lists_those_found():
    with pytest.raises(
        ModaError, match="no column 'text'. Its columns are 'body', 'year'.*--text_column"
    ):
        text_of(read_table({"body": ["a"], "year": [1]}), "text", "text_column")
