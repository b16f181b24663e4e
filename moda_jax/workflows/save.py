"""`save`: the one verb that writes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, cast

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError
from moda_jax.estimands.measurement import MEASUREMENT_FILE, write_measurement
from moda_jax.io.bundle_folder import BUNDLE_FILES, write_bundle_folder
from moda_jax.io.files import PathLike
from moda_jax.io.outputs import staged_folder
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import write_table
from moda_jax.io.vectors import write_vectors
from moda_jax.report.card import model_card
from moda_jax.study.codebook import definition_rows
from moda_jax.study.coders import RULING
from moda_jax.study.plans import NOTES, is_sample
from moda_jax.workflows.export import TRANSFORMERS_FILES, ModelFiles
from moda_jax.workflows.sample import Sample

if TYPE_CHECKING:
    import pandas as pd

    from moda_jax.workflows.adapt import Adaptation
    from moda_jax.workflows.embed import Embedding
    from moda_jax.workflows.estimate import Estimation
    from moda_jax.workflows.shift import Shift

ADAPTATION_FILES = (
    *(f"bundle/{name}" for name in BUNDLE_FILES),
    *("predictions.csv", "disagreements.csv", MEASUREMENT_FILE, "report.html", "estimates.json"),
)
ESTIMATION_FILES = (
    *("differences.csv", "marginal_effects.csv", "table.tex", "figure.pdf", "figure.png"),
    *("report.html", "estimates.csv"),
)
SHIFT_FILES = ("report.html", "shift.csv")


def save(
    result: Bundle
    | Adaptation
    | Estimation
    | Shift
    | ModelFiles
    | Sample
    | Embedding
    | pd.DataFrame,
    path: PathLike,
) -> None:
    """Write a verb's result: a sample, an embedding or a table to a file, and others to a folder.

    A file's format is that of its extension. Nothing appears until it is whole. Only an earlier
    output that is just as Moda wrote it is ever replaced.

    Args:
        result: What a verb returned, or a data frame.
        path: The file or the folder to write.

    >>> import moda_jax
    >>> save(moda_jax.predict("sentiment", ["Good", "Bad"]), "scored.csv")
    """
    path = Path(path)
    if isinstance(result, Bundle):
        write_bundle_folder(path, result.stored(), model_card(result))
    elif isinstance(result, Sample):
        edited, untouched = result.edited_rows, None if result.is_extended else "result"
        write_table(
            path,
            [result.table if edited is None else edited],
            guard_formulas=True,
            to_fill_in={**result.choices, NOTES: ()},
            guide=definition_rows(result.codebook),
            stamp_as=untouched if edited is None else "sheet",
        )
    elif isinstance(result, ModelFiles):
        with staged_folder(path, TRANSFORMERS_FILES) as folder:
            for name, content in result.files.items():
                (folder / name).write_bytes(content)
    elif hasattr(result, "columns"):
        table = read_table(result)
        write_table(path, [table], stamp_as="sheet" if is_sample(table) else "table")
    elif hasattr(result, "findings"):
        _save_estimation(cast("Estimation", result), path)
    elif hasattr(result, "estimates"):
        _save_adaptation(cast("Adaptation", result), path)
    elif hasattr(result, "vectors"):
        write_vectors(path, cast("Embedding", result).vectors)
    elif hasattr(result, "usage"):
        _save_shift(cast("Shift", result), path)
    else:
        raise ModaError(f"Cannot save a {type(result).__name__}. Give a verb's whole result.")


def _save_adaptation(result: Adaptation, path: Path) -> None:
    from moda_jax.report.page import report_page

    with staged_folder(path, ADAPTATION_FILES) as folder:
        save(result.bundle, folder / "bundle")
        write_table(folder / "predictions.csv", [result.table])
        if result.disputed is not None:
            disputed, to_fill_in = [result.disputed], {RULING: ()}
            write_table(
                folder / "disagreements.csv", disputed, guard_formulas=True, to_fill_in=to_fill_in
            )
        write_measurement(folder / MEASUREMENT_FILE, result.measurement)
        page = report_page(result.bundle, result.estimates, result.measurement.provenance)
        (folder / "report.html").write_text(page, "utf-8")
        text = json.dumps(result.estimates, indent=2, ensure_ascii=False, allow_nan=False)
        (folder / "estimates.json").write_text(text + "\n", "utf-8")


def check_not_a_result(path: Path) -> None:
    if (path / MEASUREMENT_FILE).exists():
        raise ModaError(
            f"{path} holds `adapt`'s report. Choose another --out, such as {path / 'estimates'}."
        )


def _save_estimation(result: Estimation, path: Path) -> None:
    from moda_jax.report.figure import figure_files
    from moda_jax.report.findings_page import findings_page
    from moda_jax.report.latex import latex_table

    check_not_a_result(path)
    with staged_folder(path, ESTIMATION_FILES) as folder:
        for name, table in result.findings.tables.items():
            write_table(folder / f"{name}.csv", [table], guard_formulas=True)
        (folder / "table.tex").write_text(latex_table(result.findings), "utf-8")
        figures = figure_files(result.findings)
        for kind, content in figures.items():
            (folder / f"figure.{kind}").write_bytes(content)
        (folder / "report.html").write_text(findings_page(result.findings, figures["png"]), "utf-8")


def _save_shift(result: Shift, path: Path) -> None:
    from moda_jax.report.shift_page import shift_page

    with staged_folder(path, SHIFT_FILES) as folder:
        write_table(folder / "shift.csv", [result.table], guard_formulas=True)
        page = shift_page(result.table, result.summary, result.usage)
        (folder / "report.html").write_text(page, "utf-8")
