"""Each command checks where it will write, calls one verb, and gives the text to print."""

import json as json_module
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

import moda_jax
from moda_jax.errors import listed
from moda_jax.io.bundle_folder import BUNDLE_FILES
from moda_jax.io.files import as_file
from moda_jax.io.outputs import check_file, check_folder
from moda_jax.io.tables.columns import split_names
from moda_jax.io.tables.reading import read_batches, read_table
from moda_jax.io.tables.writing import check_table_target, checked_to_fit, write_table
from moda_jax.io.vectors import check_vectors_name
from moda_jax.report import summaries
from moda_jax.report.estimates import of_estimates
from moda_jax.report.terminal import as_plain_text
from moda_jax.runtime import hosts
from moda_jax.study.sketch import is_entry

_LEFT_TO_FIRST_HOST = "Done. The first host writes the output."


def train(out: Path, **flags: Any) -> str:
    check_folder(out, BUNDLE_FILES, _inputs(flags))
    unfinished = Path(f"{out.resolve()}.moda-checkpoints")
    bundle = moda_jax.train(**{"checkpoints": unfinished, **flags})
    if not hosts.is_first():
        return _LEFT_TO_FIRST_HOST
    moda_jax.save(bundle, out)
    shutil.rmtree(unfinished, ignore_errors=True)
    return as_plain_text(
        *summaries.of_training(bundle), f"Wrote the bundle and its model card to {out}"
    )


def sample(out: Path, **flags: Any) -> str:
    check_table_target(out, _inputs(flags))
    drawn = moda_jax.sample(**flags)
    moda_jax.save(drawn, out)
    return as_plain_text(
        *summaries.of_sample(drawn),
        f"Wrote {len(drawn.table):,} rows to {out}. Fill in "
        f"{listed(drawn.choices, 5)} from the top down, and give the file to "
        "`moda adapt --labels`.",
    )


def label(out: Path, browser: bool = True, **flags: Any) -> str:
    import webbrowser

    with moda_jax.label(out=out, browser=False, **flags) as page, suppress(KeyboardInterrupt):
        print(f"Label at {page.url}\nEach label is saved to {out}. Ctrl+C stops.", flush=True)
        if browser:
            webbrowser.open(page.url)
        page.wait()
    return f"\nThe same command goes on. For estimates, give {out} to `moda adapt --labels`."


def adapt(out: Path, **flags: Any) -> str:
    from moda_jax.workflows.save import ADAPTATION_FILES

    check_folder(out, ADAPTATION_FILES, _inputs(flags))
    result = moda_jax.adapt(**flags)
    moda_jax.save(result, out)
    return as_plain_text(
        *of_estimates(result.estimates),
        f"Wrote report.html, estimates.json, predictions.csv, measurement.parquet and bundle/ to "
        f"{out}. For a regression or a trend, give that folder to `moda estimate --result`.",
        "Coders' disagreements are in disagreements.csv. To settle them, save a copy elsewhere, "
        "fill in 'ruling', and give it as --rulings." * (result.disputed is not None),
    )


def estimate(out: Path, **flags: Any) -> str:
    from moda_jax.report.findings import of_findings
    from moda_jax.workflows.save import ESTIMATION_FILES, check_not_a_result

    check_not_a_result(out)
    check_folder(out, ESTIMATION_FILES)
    result = moda_jax.estimate(**flags)
    moda_jax.save(result, out)
    tables = ", ".join(f"{name}.csv" for name in result.findings.tables)
    return as_plain_text(
        *of_findings(result.findings),
        f"Wrote report.html, {tables}, table.tex, figure.pdf and figure.png to {out}",
    )


def predict(out: Path, bundle: Path, data: Path, **flags: Any) -> str:
    from moda_jax.workflows.predict import scored
    from moda_jax.workflows.predict_on_hosts import predict_on_hosts

    check_table_target(out, [bundle, data])
    model, rows = moda_jax.load(bundle, classes=flags.pop("classes", None)), 0
    text_columns = split_names(flags.pop("text_column", "text"))
    batches = read_batches(as_file(data, **flags), model.instrument.columns(text_columns))
    batches = checked_to_fit(out, batches, added=len(model.variables) + len(model.classes))
    if hosts.position()[1] > 1:
        scratch = out.with_name(f".{out.name}.moda-parts")
        batches = predict_on_hosts(model, data, scratch, text_columns)
    else:
        batches = scored(model, batches, text_columns)
    if batches is None:
        return _LEFT_TO_FIRST_HOST

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for batch in batches:
            rows += len(batch)
            yield batch

    write_table(out, counted())
    return f"Wrote predictions for {rows:,} rows to {out}"


def evaluate(json: bool = False, **flags: Any) -> str:
    result = moda_jax.evaluate(**flags)
    return (
        json_module.dumps(result, indent=2)
        if json
        else as_plain_text(*summaries.of_evaluation(result))
    )


def export(out: Path, **flags: Any) -> str:
    if flags.get("format") == "transformers":
        from moda_jax.workflows.export import TRANSFORMERS_FILES

        check_folder(out, TRANSFORMERS_FILES, _inputs(flags))
        moda_jax.save(moda_jax.export(**flags), out)
        return f"Wrote a Transformers classifier to {out}"
    check_table_target(out, _inputs(flags))
    lexicon = moda_jax.export(**flags)
    write_table(out, [read_table(lexicon)], guard_formulas=True)
    return f"Wrote {sum(not is_entry(word) for word in lexicon['word']):,} terms to {out}"


def embed(out: Path, **flags: Any) -> str:
    check_vectors_name(out)
    check_file(out, _inputs(flags))
    result = moda_jax.embed(**flags)
    moda_jax.save(result, out)
    words, width = result.vectors.values.shape
    return as_plain_text(
        *summaries.of_embedding(result), f"Wrote {words:,} vectors of {width} values to {out}"
    )


def shift(out: Path, **flags: Any) -> str:
    from moda_jax.workflows.save import SHIFT_FILES

    check_folder(out, SHIFT_FILES, _inputs(flags))
    result = moda_jax.shift(**flags)
    moda_jax.save(result, out)
    return as_plain_text(*summaries.of_shift(result), f"Wrote report.html and shift.csv to {out}")


def _inputs(flags: dict[str, Any]) -> list[Path]:
    lists = (value if isinstance(value, list) else [value] for value in flags.values())
    return [value for each in lists for value in each if isinstance(value, Path)]
