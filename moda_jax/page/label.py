"""`label`: a local page on which coders label a sample, while it is drawn in targeted rounds."""

from __future__ import annotations

import webbrowser
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from socket import socket

import moda_jax
from moda_jax.adapting.members import Sources
from moda_jax.errors import ModaError, check_level, check_seed, listed
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.outputs import check_place
from moda_jax.io.tables.columns import Names, column_key, split_names
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.writing import check_format
from moda_jax.page.form import questions_for
from moda_jax.page.planner import ROUND_ROWS, Goal, Planner
from moda_jax.page.server import Server, listener_on
from moda_jax.page.session import PageSettings, Session
from moda_jax.page.sheet_file import SheetFile, beside
from moda_jax.study.codebook import CodebookLike
from moda_jax.study.coders import CODER, RULING
from moda_jax.study.names import ClassNames, label_key
from moda_jax.study.plans import NOTES, Drawn
from moda_jax.study.rating import Rating
from moda_jax.study.variable import Variable
from moda_jax.workflows.load import BundleLike
from moda_jax.workflows.load_members import load_members
from moda_jax.workflows.sampling import Sampling, aim_of, known_variables

_USUAL_ROWS = 250


class LabellingPage(AbstractContextManager["LabellingPage"]):
    """A page that is being served at `url`, until it is closed or Python ends."""

    def __init__(self, session: Session, listener: socket) -> None:
        self._session, self._server = session, Server(session, listener)
        self.url = self._server.url

    def wait(self) -> None:
        """Keep a script alive, until it is interrupted."""
        self._server.wait()

    def close(self) -> None:
        self._server.close()
        self._session.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LabellingPage: {self.url}>"


def label(
    data: Data,
    out: PathLike,
    *,
    codebook: CodebookLike | None = None,
    classes: ClassNames = None,
    bundle: BundleLike | Sequence[BundleLike] | None = None,
    coder: str = "",
    overlap: float = 0.2,
    n: int | None = None,
    width: float | None = None,
    targeted: bool = True,
    aim: str | None = None,
    keywords: Names | None = None,
    by: Names | None = None,
    show: Names | None = None,
    base: PathLike | None = None,
    score_columns: Names | None = None,
    prediction_column: Names | None = None,
    port: int = 0,
    browser: bool = True,
    level: float = 0.95,
    id_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: Names | None = None,
    seed: int = 0,
) -> LabellingPage:
    """Serve a page to label on, from another thread. Every label is saved at once.

    Args:
        data: A table or its path, or just the texts.
        out: The sheet, which `adapt` takes as its labels. If it exists, labelling goes on in it.
        codebook: A YAML file or a dict of the variables, with their classes and definitions.
        classes: With no codebook, the classes, as in `"negative,positive"`. With a `bundle`, new
            names for its classes, as for `load`.
        bundle, base, score_columns, prediction_column: The model, as for `adapt`.
        coder: The name to label under. Coders who use one sheet share its rows.
        overlap: The share of the rows that two coders label.
        n: The rows to label: by default 250, or as many as `width` takes. A sheet keeps any more.
        width: Stop once no interval for the whole table is wider, in shares or a rating's scale.
        targeted: Whether rounds after the first go where the model is least sure.
        aim, keywords, by, show, id_column: As for `sample`.
        port: To listen on. By default, any that is free.
        browser: Whether to open the page in the default browser.
        level: The confidence level of every interval.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column: The columns to fill in: by default the codebook's, or `label`.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> with label("target.csv", "mine.csv", bundle="bundle", browser=False) as page:
    ...     page.url[:17]
    'http://127.0.0.1:'
    """
    check_level(level)
    check_seed(seed)
    _check_options(coder, overlap, bool(aim or keywords) and not targeted)
    check_format(out := Path(out))
    check_place(out, [data] if isinstance(data, str | Path) else [])
    if classes and not (bundle or codebook or score_columns or prediction_column):
        [column, *_] = split_names(label_column) or ["label"]
        codebook, classes = {column: {"classes": classes}}, None
    members = split_names(score_columns), split_names(prediction_column)
    sources = Sources(load_members(bundle, classes), *members, base, classes)
    target = aim_of(sources, (text_column, label_column, None), codebook, aim, keywords, seed)
    questions = questions_for(variables := known_variables(target))
    columns = [each.column for each in questions]
    if len(columns) < len(target.scheme.columns):
        raise ModaError(
            "The page needs to know the labels. Give --classes=a,b, a --codebook or a --bundle."
        )
    if taken := {*map(column_key, columns)} & {CODER, NOTES}:
        raise ModaError(f"The sheet has a column {listed(taken)} already. Rename the variable.")
    aimed = [v for v, own in zip(variables, target.aimed(variables), strict=True) if own]
    _check_width(width, aimed)

    earlier = as_file(out, encoding=encoding) if out.is_file() and out.stat().st_size else None
    table = as_file(data, sheet, encoding)
    sampling = Sampling.of(table, target, earlier, by, None, id_column, show, [CODER])
    rows = n if n is not None else len(sampling.table) if width else _USUAL_ROWS
    sampling.check_size(rows)
    first = _first_round(sampling, rows)
    sampling.refuse_seen(first)
    if width and first.plan.cluster:
        raise ModaError("The page cannot judge the width for whole clusters. Drop --width.")
    is_targeted = targeted and first.follows_seed and not first.plan.cluster
    goal = Goal(min(rows, len(sampling.table)), width, level, is_targeted)

    adapt = partial(
        moda_jax.adapt,
        bundle,
        data,
        out,
        base=base,
        codebook=codebook,
        id_column=id_column,
        by=[*first.plan.by] or None,
        level=level,
        classes=classes,
        score_columns=score_columns,
        prediction_column=prediction_column,
        sheet=sheet,
        encoding=encoding,
        text_column=text_column,
        label_column=label_column,
        seed=seed,
    )
    shown = [] if show is None else sampling.layout.beside_texts(show)
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(listener_on(port))
        file = SheetFile(out.absolute(), sampling, questions, first, encoding)
        on_failure.pop_all()
    planner = Planner(file, sampling, variables, goal)
    settings = PageSettings(coder, overlap, shown, adapt, beside(out, "result", keeps_format=False))
    page = LabellingPage(Session(file, sampling, questions, planner, settings), listener)
    if browser:
        webbrowser.open(page.url)
    return page


def _check_options(coder: str, overlap: float, aims_in_vain: bool) -> None:
    if label_key(coder) == RULING:
        raise ModaError(f"The name {RULING!r} is kept for rulings. Give another --coder.")
    if not 0 <= overlap <= 1:
        raise ModaError(f"--overlap cannot be {overlap:g}. Give a share from 0 to 1, such as 0.2.")
    if aims_in_vain:
        raise ModaError("--aim and --keywords steer targeted rounds. Drop --notargeted.")


def _check_width(width: float | None, aimed: Sequence[Variable]) -> None:
    if width is None:
        return
    scales = {(each.low, each.high) if isinstance(each, Rating) else None for each in aimed}
    if not width > 0:
        raise ModaError(
            f"--width cannot be {width:g}. Give a full width, such as 0.08 for a share."
        )
    if len(scales) > 1:
        raise ModaError("One --width cannot serve several scales. Name a variable with --aim.")
    if scales == {None} and width >= 1:
        raise ModaError(f"--width is a share. For {width:g} points, give {width / 100:g}.")


def _first_round(sampling: Sampling, rows: int) -> Drawn:
    if sampling.earlier:
        return sampling.sampler.kept(sampling.earlier)
    return sampling.first_round(min(rows, max(ROUND_ROWS, 2 * sampling.sampler.fewest)))
