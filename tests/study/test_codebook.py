import contextlib
import random
import re

import msgspec
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moda_jax
from moda_jax import ModaError
from moda_jax.instruments.storing import restored_variables
from moda_jax.study.codebook import definition_rows, read_codebook

CODEBOOK = """
tone:
  definition: How the speaker sounds.
  classes:
    calm: No feeling shows.
    harsh: =Angry or <b>scornful</b>.
    warm:
codes:
  codes:
    attack: Attacks the opponent.
    immigration: Mentions immigration.
stars:
  scale: 1 to 5
"""


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "codebook.yaml").write_text(text, encoding)
        return tmp_path / "codebook.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("a: Attacks.", ("no", "yes")),
        ("a:", ("no", "yes")),
        ("a: [No, 010, null]", ("No", "010", "null")),
        ("variables:\r\n  a:\r\n    Classes: x, y\r\n", ("x", "y")),
        ("a:\n  classes:\n    - x: Means x.\n    - y", ("x", "y")),
        ("a: {scale: [-1, 1]}", ("-1", "0", "1")),
        ("a: {scale: 1-3}", ("1", "2", "3")),
        ("a: {scale: {3: good, 1: bad}}", ("1", "2", "3")),
        ("a: {scale: 1 to 3, continuous: yes}", ()),
        ("a: {scale: 0 to 100}", ()),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_ways_to_write_a_variable(written, text, choices, encoding):
    [variable] = read_codebook(written(text, encoding))
    assert (variable.name, variable.choices) == ("a", choices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "each variable's name"),
        ("a: Means: this", "line 1 is not YAML.*quotes"),
        ("a:\n\tclasses: x", "line 2 is not YAML"),
        ("a: x\nb: y\na: z", "names 'a' twice"),
        ("a: [x, X]", "names 'x' twice"),
        ("a: [x]", "needs 2 to 500"),
        ("a:\n  x: Means x.\n  y: Means y.", "go below `classes:`"),
        ("a:\nclasses: [x, y]", "must be indented"),
        ("a: {scale: low to high}", "two numbers"),
        ("a: {scale: [1, 5], classes: [x, y]}", "only one"),
        ("a: {classes: [[x], y]}", "where a text should be"),
        ("a: &x [*x]", "not YAML"),
    ],
)
def test_a_wrong_codebook_gets_one_message(written, text, message):
    with pytest.raises(ModaError, match=f"Cannot use the codebook .*codebook.yaml: .*{message}"):
        read_codebook(written(text))


PIECES = [
    *"ab1-:,[]{}&*!?|'\"\n\0",
    ": ",
    "\n  ",
    "classes",
    "scale",
    "codes",
    "1e999",
    "&a ",
    "*a",
    "<<: ",
    "none",
    "continuous: yes",
    "\\UFFFFFFFF",
]


@pytest.mark.filterwarnings("ignore:Read .* as")
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_a_codebook_or_a_clear_error(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.yaml").write_text(text)
    try:
        names = [each.name for each in read_codebook(path)]
    except ModaError:
        return
    assert all(names)


@pytest.mark.filterwarnings("ignore:Read .* as")
@pytest.mark.parametrize("seed", range(4))
def test_a_mangled_codebook_gives_usable_variables_or_a_clear_error(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "any.yaml"
    for _ in range(150):
        parts = re.split(r"(\W)", CODEBOOK)
        for _ in range(rng.randint(1, 4)):
            parts[rng.randrange(len(parts))] = rng.choice([*PIECES, *parts])
        path.write_text("".join(parts))
        with contextlib.suppress(ModaError):
            variables = read_codebook(path)
            assert restored_variables(msgspec.to_builtins([*variables])) == variables
            assert all(each.name and len(each.classes) > 1 for each in variables)
            assert len(definition_rows(variables)) > len(variables)


def test_from_a_codebook_to_a_workbook_to_a_report(written, study, moda):
    codebook = written(CODEBOOK)
    study[["text", "party", "stars"]].to_csv("mine.csv", index=False)
    assert moda(f"sample --data=mine.csv --codebook={codebook} --out=sample.xlsx").status == 0
    book = openpyxl.load_workbook("sample.xlsx")
    header = [cell.value for cell in book["rows"][1]]
    assert header[:7] == ["row_id", "draw_order", "text", "tone", "codes", "stars", "notes"]
    assert "party" not in header
    lists = [each.formula1 for each in book["rows"].data_validations.dataValidation]
    assert [len(book[each.split("!")[0]]["A"]) for each in lists] == [3, 5]
    guide = [[cell.value for cell in row] for row in book["codebook"]]
    assert ["", "harsh", "=Angry or <b>scornful</b>."] in guide
    assert {cell.data_type for row in book["codebook"] for cell in row} == {"s"}

    for row in book["rows"].iter_rows(min_row=2):
        for cell, name in zip(row[3:6], header[3:6], strict=True):
            cell.value = str(study[name][row[0].value - 1])
    book["rows"]["G2"] = "unsure"
    book.save("coded.xlsx")
    run = moda(
        f"adapt --data=mine.csv --labels=coded.xlsx --codebook={codebook} --base=none --out=r"
    )
    assert (run.status, "Warning" in run.err + run.out) == (0, False)
    with open("r/report.html", encoding="utf-8") as file:  # noqa: PTH123
        page = file.read()
    assert "=Angry or &lt;b&gt;scornful" in page
    assert "Attacks the opponent." in page

    more = (
        f"sample --data=mine.csv --codebook={codebook} --extend=coded.xlsx --n=260 --out=more.csv"
    )
    assert moda(more).status == 0
    longer = pd.read_csv("more.csv")
    assert (longer["notes"][0], longer["codes"].count(), len(longer)) == ("unsure", 250, 260)


def test_coders_see_more_only_if_asked(study):
    table = study[["text", "party", "stars"]]
    assert "party" not in moda_jax.sample(table, by="party").rows
    assert {"party", "stars"} & {*moda_jax.sample(table, show="Party").rows} == {"party"}
    assert {"party", "stars"} <= {*moda_jax.sample(table, show="all").rows}
    with pytest.raises(ModaError, match="no column 'year'.*--show"):
        moda_jax.sample(table, show="year")
