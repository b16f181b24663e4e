"""The sheet on disk, which the page, other pages and spreadsheets take turns to write."""

from __future__ import annotations

import itertools
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.files import as_file, format_of
from moda_jax.io.outputs import locked, staged_file
from moda_jax.io.stamps import has_stamp, stamp
from moda_jax.io.tables.columns import has_columns
from moda_jax.io.tables.writing import checked_to_fit, write_staged
from moda_jax.page.form import Prompt
from moda_jax.page.lines import Lines
from moda_jax.page.offers import with_offers
from moda_jax.study.codebook import definition_rows
from moda_jax.study.coders import typed_labels
from moda_jax.study.plans import DRAW, NOTES, PLAN, ROW, Drawn
from moda_jax.study.round_records import RECORD
from moda_jax.study.sheets import read_sheet
from moda_jax.workflows.sampling import Sampling, sample_of

# The files that Excel and LibreOffice keep beside one that they have open.
_SIGNS_OF_USE = ("~${}", ".~lock.{}#")
_SECONDS_TO_WAIT = 30


class Saved(NamedTuple):
    """What the file holds."""

    drawn: Drawn
    lines: Lines


class SheetFile:
    """Each change rewrites the whole file and renames it into place, so it is always whole.

    `saved` changes only once that is done. It is read again whenever somebody else has written.
    `notice` tells of labels that such a write has taken away.
    """

    saved: Saved
    notice = ""

    def __init__(
        self,
        path: Path,
        sampling: Sampling,
        questions: Sequence[Prompt],
        first: Drawn,
        encoding: str | None,
    ) -> None:
        """`first` is the sample to start with, if there is no file."""
        self.path, self._sampling, self._questions = path, sampling, questions
        self._encoding, self._lock, self._version = encoding, threading.Lock(), None
        self.saved = self.laid_out(first, None)
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.current():
            if self._version is None:
                self.write(self.saved)

    @contextmanager
    def current(self) -> Iterator[Saved]:
        """What the file holds now. Nobody else's page writes it within this block."""
        with self._lock, locked(self.path.with_name(f".{self.path.name}"), _SECONDS_TO_WAIT):
            if (version := _version_of(self.path)) not in (None, self._version):
                found = self._read()
                self._keep_lost_labels(found.lines)
                self.saved, self._version = found, version
            yield self.saved

    def laid_out(self, drawn: Drawn, earlier: pa.Table | None) -> Saved:
        sheet = with_offers(self._sampling.layout.sheet(drawn, earlier), self._questions)
        return Saved(drawn, Lines(sheet, self._questions))

    def write(self, saved: Saved) -> None:
        """Within `current`."""
        path = self.path
        for sign in (path.with_name(each.format(path.name)) for each in _SIGNS_OF_USE):
            if sign.exists():
                raise ModaError(
                    f"{path.name} is open in a spreadsheet, which would save over new labels. "
                    f"Close it there. If it is closed, delete {sign}."
                )
        with staged_file(path) as staged:
            self._write_to(staged, saved.lines)
            stamp(staged, "labelled")
            if _version_of(path) not in (None, self._version):
                raise ModaError(f"Another program has just saved {path.name}. Try again.")
            if path.exists():
                self._keep_workbook()
                shutil.copymode(path, staged)
            version = _version_of(staged)
        self.saved, self._version = saved, version
        with suppress(OSError):  # A power cut could undo the rename. Windows cannot open a folder.
            folder = os.open(path.resolve().parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _write_to(self, staged: Path, lines: Lines) -> None:
        choices = {each.column: each.variables[0].choices for each in self._questions}
        write_staged(
            staged,
            format_of(self.path),
            checked_to_fit(self.path, [lines.sheet]),
            guard_formulas=True,
            to_fill_in={**choices, NOTES: ()},
            guide=definition_rows(self._sampling.aim.scheme.defined),
        )

    def _read(self) -> Saved:
        sampling, aim = self._sampling, self._sampling.aim
        sheet = read_sheet(as_file(self.path, encoding=self._encoding), aim.scheme.columns)
        columns = [ROW, DRAW, PLAN, *aim.text_columns]
        drawn, held = self.saved
        # Finding rows takes passes over the table, which another coder's label need not cause.
        if _rows_in(sheet, columns) != _rows_in(held.sheet, columns):
            drawn = sample_of(sheet, sampling.table, aim, sampling.id_column)
            drawn = sampling.sampler.kept(drawn)
        found = self.laid_out(drawn, sheet)
        for question in self._questions:
            question.values(typed_labels(found.lines.sheet, question.column).to_pylist())
        return found

    def _keep_lost_labels(self, found: Lines) -> None:
        """A program that had an old copy open may have saved over the page's latest labels."""
        held = self.saved.lines
        if (lost := held.filled - found.filled) and not has_stamp(self.path.stat(), "labelled"):
            with staged_file(backup := self._backup()) as staged:
                self._write_to(staged, held)
            self.notice = (
                f"Another program saved {self.path.name} without {len(lost):,} of its labels. If "
                f"that was not meant, copy {backup.name} over it."
            )

    def _keep_workbook(self) -> None:
        """One that a person saved may hold sheets and colours that Moda does not write."""
        status = self.path.stat()
        is_own = has_stamp(status, "labelled") or has_stamp(status, "result")
        if format_of(self.path) == ".xlsx" and not is_own:
            shutil.copy2(self.path, self._backup())

    def _backup(self) -> Path:
        names = (beside(self.path, f"backup-{n}", keeps_format=True) for n in itertools.count(1))
        return next(name for name in names if not name.exists())


def beside(sheet: Path, tag: str, *, keeps_format: bool) -> Path:
    """
    >>> beside(Path("wave.1.csv.gz"), "backup", keeps_format=True).name
    'wave.1-backup.csv.gz'
    """
    start = sheet.name.lower().rindex(format_of(sheet))
    return sheet.with_name(f"{sheet.name[:start]}-{tag}{sheet.name[start:] * keeps_format}")


def _version_of(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        if (status := path.stat()).st_size:
            return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def _rows_in(sheet: pa.Table, columns: Sequence[str]) -> set[tuple[str, ...]]:
    present = [name for name in (*columns, RECORD) if has_columns(sheet, [name])]
    return {*zip(*(typed_labels(sheet, name).to_pylist() for name in present), strict=True)}
