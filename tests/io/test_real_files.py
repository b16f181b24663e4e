"""Files as survey tools, APIs, R and spreadsheets write them: the right rows, or a message."""

import csv
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import text_of
from moda_jax.io.tables.reading import read_table
from tests.corpora import partly_labelled


@pytest.fixture
def file(tmp_path):
    def file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return file


def column(path, name="text", **hints):
    return text_of(read_table(as_file(path, **hints), [name, "label"]), name).to_pylist()


def workbook(path, hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.fixture
def years(tmp_path):
    return workbook(
        tmp_path / "years.xlsx",
        hidden=["old"],
        old=[["text", "label"], ["stale", "a"]],
        first=[["text", "label"], ["one", "a"], ["two", "b"]],
        second=[["Reviews"], ["stars", "Text"], [5, "three"]],
    )


@pytest.mark.filterwarnings("ignore:Rows of .* titles")
def test_several_sheets_are_ambiguous_even_if_one_lacks_labels(years):
    with pytest.raises(ModaError, match="several tables: 'first', 'second'.*--sheet=all"):
        column(years)
    assert column(years, sheet="Second") == ["three"]
    assert column(years, sheet="old") == ["stale"]
    assert read_table(as_file(years, "all")).to_pydict() == {
        "text": ["one", "two", "three"],
        "label": ["a", "b", ""],
        "sheet": ["first", "first", "second"],
        "stars": ["", "", "5"],
    }
    with pytest.raises(ModaError, match="--sheet cannot be 'third'"):
        column(years, sheet="third")


def test_hidden_sheets_and_notes_are_passed_over(tmp_path):
    sheets = {"old": [["text"], ["x"]], "notes": [["Read me"]], "new": [["text"], ["y"]]}
    with pytest.warns(ModaWarning, match="left out: 'notes'"):
        assert column(workbook(tmp_path / "t.xlsx", ["old"], **sheets)) == ["y"]


def test_error_cells_keep_their_rows_and_merged_cells_fill_theirs(tmp_path):
    rows = [["Title"], ["outlet", "text"], ["a", "x"], [None, "y"], [None, "#N/A"], ["b", "z"]]
    path = workbook(tmp_path / "t.xlsx", merged=["A1:B1", "A3:A4"], rows=rows)
    with pytest.warns(match="titles"), pytest.warns(match="#N/A .* empty cells: 1"):
        assert read_table(path).to_pydict() == {
            "outlet": [*"aa", "", "b"],
            "text": [*"xy", "", "z"],
        }


QUALTRICS = [
    ["StartDate", "ResponseId", "Q1"],
    ["Start Date", "Response ID", "What did you like?\nBe frank."],
    ['{"ImportId":"startDate"}', '{"ImportId":"_recordId"}', '{"ImportId":"QID1_TEXT"}'],
]
SURVEYMONKEY = [["Start", "Respondent ID", "Q1"], ["", "", "Open-Ended Response"]]
GERMAN = [QUALTRICS[0], ["Startdatum", "Antwort-ID", "Was gefiel Ihnen?"]]
OLDER = [["A", "B", "Q1"], ["a", "b", "Why?"], ["", "", "{'ImportId': 'QID1-TEXT'}"]]


@pytest.mark.parametrize(
    "top", [QUALTRICS, QUALTRICS[:2], QUALTRICS[::2], SURVEYMONKEY, GERMAN, OLDER]
)
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_survey_s_further_headings_are_no_rows(tmp_path, top, kind):
    rows, path = [*top, ["May", "R_1", "staff"], ["May", "R_2", "food"]], tmp_path / f"t.{kind}"
    if kind == "xlsx":
        workbook(path, rows=rows)
    else:
        pd.DataFrame(rows).to_csv(path, header=False, index=False)
    with pytest.warns(ModaWarning, match=f"headings, not data, are left out: {len(top) - 1}"):
        assert column(path, "Q1") == ["staff", "food"]


def test_joined_files_repeat_their_header(file):
    with pytest.warns(ModaWarning, match="headings"):
        assert column(file("t.csv", "text,label\nx,a\n\ufefftext,label\ny,b\n")) == ["x", "y"]


def test_empty_rows_are_counted_unless_they_end_the_file(file):
    with pytest.warns(ModaWarning, match="Empty rows .* left out: 3"):
        assert column(file("t.csv", "text,n\n\nx,1\n,\n\ny,2\n\n")) == ["x", "y"]
    assert column(file("t.csv", "text\nx\ny\n\n\n")) == ["x", "y"]


@pytest.mark.parametrize("mark", ",\t")
@pytest.mark.parametrize(
    ("lines", "number"),
    [
        (["id|text|day", "1|fine|mon", "2|it began", "and ended|tue", "3|good|wed"], 3),
        (["id|day|text", "1|mon|it began", "", "and ended", "3|wed|good"], 4),
        (["id|text|day", '1|"a\nb"|mon', *["2|fine|mon"] * 62, "3|it began", "ended|tue"], 66),
    ],
)
def test_a_broken_line_is_named(file, mark, lines, number):
    with pytest.raises(ModaError, match=f"Line {number} of .* of the header's 3"):
        column(file("t.csv", "\n".join(lines).replace("|", mark)))


def test_a_row_may_leave_out_its_last_empty_cells(file):
    content = "id,text,label\n1,x\n2,y,a\n3,z\n"
    assert column(file("t.csv", content), "label") == ["", "a", ""]


def test_the_extension_says_whether_a_lone_column_s_quotes_join_lines(file):
    lines = ['"So it goes, he said', "dull", 'a disk of 5"', "fine"]
    content = "\n".join(["text", *lines])
    with pytest.warns(ModaWarning, match="Line 2 .* Each line is read as a row"):
        assert column(file("t.txt", content)) == lines
    assert len(column(file("t.csv", content))) == 2
    with pytest.raises(ModaError, match="Line 2 .* .txt if each line is a row"):
        column(file("t.tsv", content))


@pytest.mark.parametrize(
    "content",
    [
        '"text"\t"n"\n"1"\t"say \\"hi\\""\t3\n"7"\t"two\nlines"\t4\n',
        '"text"\n"1"\t"say \\"hi\\""\n"2"\t"two\nlines"\n',
        '"text"\t"n"\n"say \\"hi\\""\t3\n"two\nlines"\t4\n',
    ],
)
def test_what_r_s_write_table_writes(file, content):
    assert column(file("t.tsv", content)) == ['say "hi"', "two\nlines"]


def test_one_wide_row_is_no_sign_of_row_names(file):
    assert column(file("t.tsv", "text\tlabel\n1\tx\ta\n2\ty\tb\n")) == ["x", "y"]
    with pytest.raises(ModaError, match="Line 3 .* fills 4"):
        column(file("t.csv", '"id","text","n"\n"1","x",1\n"2",y, z,1\n'))


@given(
    st.lists(st.text('ab "\t\n,', min_size=1, max_size=6).filter(str.strip), min_size=1),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_lone_column_from_pandas_comes_back(tmp_path_factory, texts, quoting):
    path = tmp_path_factory.getbasetemp() / "lone.csv"
    pd.DataFrame({"text": texts}).to_csv(path, index=False, quoting=quoting)
    assert column(path) == texts


@pytest.mark.parametrize("good", [1, 3, 3000])
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_stray_byte_in_utf_8_is_named(file, good, name):
    top, line = ("text\n", "%s\n") if name == "t.csv" else ('{"text": "a"}\n', '{"text": "%s"}\n')
    content = (top + line % "it isn’t" * good).encode() + (line % "café").encode("cp1252")
    for encoding in (None, "cp1252"):
        with pytest.raises(ModaError, match=f"Line {good + 2:,} of .* is not utf-8"):
            column(file(name, content), encoding=encoding)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("we didn’t", "a naïve café", "£5 for a tea", "¡Qué día!")),
        ("Zażółć gęślą jaźń, bardzo dobrze", "cp1250"),
        ("это очень плохо", "cp1251"),
        ("こんにちは世界", "cp932"),
        ("We didn’t like the café, and it wasn’t “cheap”. " * 9, "mac-roman"),
    ],
)
def test_a_legacy_encoding_is_named(file, text, encoding):
    path = file("t.tsv", f"id\ttext\n1\t{text}\n".encode(encoding))
    with pytest.warns(ModaWarning, match=f"as {encoding}.*--encoding"):
        assert column(path) == [text]
    assert column(path, encoding=encoding) == [text]


def test_a_named_encoding_leaves_unicode_alone(file):
    for encoding in ("utf-8", "utf-16"):
        assert column(file("t.csv", "text\nžal\n".encode(encoding)), encoding="cp1250") == ["žal"]
    assert column(file("t.csv", "text\nžal\n".encode("iso-8859-2")), encoding="latin2") == ["žal"]
    with pytest.raises(ModaError, match="--encoding cannot be 'ansii'"):
        column("t.csv", encoding="ansii")


def test_a_folder_says_what_it_guessed_and_left_out(file, tmp_path):
    for name in ("a.txt", "b.txt", "c.docx"):
        file(name, "we didn’t".encode("cp1252"))
    with pytest.warns(ModaWarning) as said:
        assert column(tmp_path) == ["we didn’t"] * 2
    assert ["c.docx" in str(said[0].message), "cp1252" in str(said[1].message)] == [True, True]


POSTS = [{"id": n, "text": text, "user": {"name": text * 2}} for n, text in enumerate("abc")]


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_pages_of_an_api(file, name):
    pages = [{"data": POSTS[:2], "errors": [{"title": "Gone"}]}, {"meta": {}}, {"data": POSTS[2:]}]
    path = file(name, "\n".join(map(json.dumps, pages)) if name == "t.jsonl" else json.dumps(pages))
    assert column(path) == [*"abc"]
    assert column(path, "User.name") == ["aa", "bb", "cc"]
    with pytest.raises(ModaError, match="no column 'body'.*'user.name'"):
        column(path, "body")


def test_the_outermost_list_holds_the_rows(file):
    page = {"includes": {"tweets": POSTS[:1]}, "data": POSTS[1:]}
    with pytest.warns(ModaWarning, match="those in 'data'"):
        assert column(file("t.json", json.dumps(page))) == [*"bc"]
    listing = {"kind": "Listing", "data": {"children": [{"data": each} for each in POSTS]}}
    with pytest.warns(ModaWarning, match="those in 'data.children'"):
        assert column(file("t.json", json.dumps(listing)), "data.text") == [*"abc"]


def test_two_lists_are_like_two_sheets(file):
    path = file("t.json", json.dumps({"train": POSTS[:2], "test": POSTS[2:]}))
    with pytest.raises(ModaError, match="'train', 'test'.*--sheet"):
        column(path)
    assert column(path, sheet="test") == ["c"]
    assert column(path, "text", sheet="all") == [*"abc"]


def test_a_tweet_s_hashtags_are_not_rows(file):
    tweet = {"full_text": "so good #tag", "entities": {"hashtags": [{"text": "tag"}]}}
    with pytest.raises(ModaError, match="no column 'text'.*'full_text'"):
        column(file("t.jsonl", f"{json.dumps(tweet)}\n" * 2))


def test_nested_names_work_in_memory_too(bundle):
    for data in (POSTS, pd.DataFrame(POSTS), pa.Table.from_pylist(POSTS)):
        found = moda_jax.predict(bundle, data, text_column="user.name")
        assert found["user.name"].tolist() == ["aa", "bb", "cc"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx", "dta", "sav"])
def test_long_ids_keep_every_digit_through_python(file, bundle, tmp_path, kind):
    ids = {"reply_to": 2**60 + 1, "huge": 2**70 + 1, "user": {"id": 2**61 + 1}}
    path = file("in.jsonl", json.dumps({"text": "a", **ids}) + '\n{"text": "b", "user": {}}')
    moda_jax.save(moda_jax.predict(bundle, path), tmp_path / f"out.{kind}")
    assert column(tmp_path / f"out.{kind}", "reply_to") == [str(2**60 + 1), ""]
    assert column(tmp_path / f"out.{kind}", "huge") == [str(2**70 + 1), ""]
    assert column(tmp_path / f"out.{kind}", "user.id") == [str(2**61 + 1), ""]


def test_every_command_takes_the_flags(moda, bundle_path, source, target, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        source[:300].to_excel(book, sheet_name="source", index=False)
        partly_labelled(target).to_excel(book, sheet_name="target", index=False)
    for number, command in enumerate(["train", "sample", "adapt", "predict", "evaluate"]):
        line = f"{command} --data=t.xlsx" + f" --bundle={bundle_path}" * (number > 0)
        line += f" --out={number}.csv" * (command != "evaluate")
        assert "--sheet" in moda(line).err
        sheet = "source" if command == "train" else "target"
        assert moda(f"{line} --sheet={sheet} --encoding=cp1250").status == 0
    assert len(pd.read_csv("3.csv")) == len(target)
    assert "has no sheets" in moda("sample --data=3.csv --sheet=a --out=s.csv").err


@pytest.mark.parametrize("name", ["user.nmae", "text.1"])
def test_a_slip_in_a_dotted_name_is_no_empty_column(bundle, name):
    with pytest.raises(ModaError, match=f"no column '{name}'.*'user.name'"):
        moda_jax.predict(bundle, POSTS, text_column=name)


def test_a_value_that_reads_text_is_no_header(file, tmp_path):
    rows = [
        ["id", "type", "body"],
        *([str(n), t, "x"] for n, t in enumerate(["photo", "text"] * 2)),
    ]
    for path in (
        file("t.csv", "\n".join(map(",".join, rows))),
        workbook(tmp_path / "t.xlsx", a=rows),
    ):
        with pytest.raises(ModaError, match="no column 'text'.*'body'"):
            column(path)
    codebook = [["variable", "meaning"], ["text", "The answer"]]
    with pytest.warns(ModaWarning, match="left out: 'codes'"):
        assert column(workbook(tmp_path / "t.xlsx", codes=codebook, rows=[["text"], ["y"]])) == [
            "y"
        ]
    with pytest.warns(ModaWarning, match="titles .* left out: 2"):
        assert column(file("t.txt", "one\n\ntwo\ntext\nthree\n")) == ["three"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("id,text,topic\n1,x,Pay\n2,y,Start Date\n", ["x", "y"]),
        ('"text"\t"label"\n"1"\t"x"\t\n"2"\t"y"\t\n', ["x", "y"]),
        ('"text"\t"n"\n"1"\t"5\\""\t3\n', ['5"']),
        ('Time,"How was it?\nPlease, say",text\n1,so so,x\n', ["x"]),
        ("text\ncafé\0\n", ["café\0"]),
        ("text\n5,000 people came\n", ["5,000 people came"]),
        ("id,text,label\n1,x\n2,y\n3,z,a\n", ["x", "y", "z"]),
    ],
)
def test_what_only_looks_odd(file, content, texts):
    assert column(file("t.csv", content)) == texts


def test_uneven_pages_lose_no_row(file):
    pages = [{"data": POSTS[:1]}, {"data": [None, POSTS[1]]}, {"data": POSTS[2]}]
    with pytest.warns(ModaWarning, match="those in 'data'"):
        assert column(file("t.jsonl", "\n".join(map(json.dumps, [pages[0], *pages])))) == [*"aabc"]
    with pytest.warns(ModaWarning, match="those in 'results'"):
        assert column(file("t.json", json.dumps({"text": "my query", "results": POSTS}))) == [
            *"abc"
        ]


def test_a_stream_s_quoted_tweets_are_not_its_rows(file):
    lines = [{"data": POSTS[0]}, {"data": POSTS[1], "includes": {"tweets": POSTS[2:]}}]
    path = file("t.jsonl", "\n".join(map(json.dumps, lines)))
    with pytest.raises(ModaError, match="no column 'text'.*'data.text'"):
        column(path)
    assert column(path, "data.text") == [*"ab"]


@pytest.mark.parametrize("name", ["t.dta", "t.sav"])
def test_a_named_encoding_leaves_stata_s_and_spss_s_unicode_alone(tmp_path, name):
    moda_jax.save(pd.DataFrame({"text": ["très"]}), tmp_path / name)
    assert column(tmp_path / name, encoding="cp1252") == ["très"]
