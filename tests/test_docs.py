import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import moda_jax
from moda_jax.cli.flags import COMMANDS
from tests import corpora
from tests.core.docstrings import check_docstring
from tests.pretrained import publish

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [
    *("producers.md", "consumers.md", "python.md", "scikit-learn.md"),
    *("transformers.md", "embeddings.md", "experiments.md", "regression.md", "labelling.md"),
    "walkthrough.md",
]
MODELS = [
    *("intfloat/e5-small-v2", "FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"),
    *(
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
]


@pytest.fixture
def _in_the_demos_folder(moda, monkeypatch, tiny_bert, trusted_demo_index):
    for name in MODELS:
        publish(tiny_bert, name)
    assert moda("demo").status == 0
    monkeypatch.chdir("moda-demo")
    yield
    shutil.rmtree(Path(os.environ["HF_HUB_CACHE"], "models--intfloat--e5-small-v2"))  # The default.


@pytest.mark.usefixtures("_in_the_demos_folder")
def test_every_function_has_its_arguments_and_an_example_that_runs():
    functions = [*filter(inspect.isfunction, (getattr(moda_jax, name) for name in moda_jax._HOMES))]
    for function in functions:
        check_docstring(function)
    for module in {sys.modules[function.__module__] for function in functions}:
        assert doctest.testmod(module).failed == 0


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.usefixtures("_in_the_demos_folder")
def test_the_examples_run(page, moda):
    blocks = re.findall(r"(?s)```(sh|python|yaml)\n(.*?)```", (DOCS / page).read_text())
    assert len(blocks) > 1
    for language, code in blocks:
        if language == "python":
            exec(code, {"__name__": __name__})
            continue
        if language == "yaml":
            Path("codebook.yaml").write_text(code)
            continue
        for line in code.splitlines():
            if line.startswith("moda "):
                run = moda(line.removeprefix("moda "))
                assert run.status == 0, f"{line}\n{run.err}"
            else:
                subprocess.run(line, shell=True, check=True)


def test_the_flags_in_the_docs_are_exactly_those_of_the_commands():
    flags = {flag for each in COMMANDS.values() for flag in (*each.required, *each.optional)}
    page = (DOCS / "commands.md").read_text()
    in_tables = "\n".join(line.split(" | ")[0] for line in page.splitlines() if line[:3] == "| `")
    assert flags - {"format"} == {*re.findall(r"`--(\w+)`", in_tables)}
    of_absl = {"name", "noname", "nodsnorm", "notargeted", "nobrowser", "flagfile"}
    assert flags == {*re.findall(r"`--(\w+)[`=]", page)} - of_absl


def test_every_function_and_field_can_be_looked_up(adapted):
    for page, names in {"python.md": moda_jax._HOMES, "estimates.md": adapted.estimates}.items():
        shown = {*re.findall(r"`(\w+)[`(]", (DOCS / page).read_text())}
        assert {*names} - shown == set()


def test_the_page_on_variables_works_on_a_table_of_its_kind(moda):
    page, rows = (DOCS / "variables.md").read_text(), corpora.study_rows(300)
    Path("codebook.yaml").write_text(re.findall(r"(?s)```yaml\n(.*?)```", page)[0])
    rows["topics"] = rows["codes"].str.replace("attack", "economy")
    rows[["text"]].to_excel("mine.xlsx", index=False)
    for block in re.findall(r"(?s)```sh\n(moda sample.*?)```", page):
        draw, adapt = (line.removeprefix("moda ") for line in block.splitlines())
        Path("sample.xlsx").unlink(missing_ok=True)
        assert moda(draw).status == 0
        sheet = pd.read_excel("sample.xlsx", engine="openpyxl")
        filled = {name: rows[name].to_numpy()[sheet["row_id"] - 1] for name in {*sheet} & {*rows}}
        sheet.assign(**filled).to_excel("sample.xlsx", index=False)
        assert re.search(r"immigration +yes", moda(adapt).out)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text()) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            assert not anchor or anchor in anchors, (page.name, name, anchor)
