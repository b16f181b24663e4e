"""Progress on standard error. The library is silent outside `show_progress`."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_showing = ContextVar("showing", default=False)
_SECONDS_BETWEEN_LOG_LINES = 5


@contextmanager
def show_progress() -> Iterator[None]:
    """Within this block, long work shows a bar, or a line now and then if output is a file."""
    token = _showing.set(True)
    try:
        yield
    finally:
        _showing.reset(token)


def track(
    items: Iterable[Item],
    description: str,
    total: int | None = None,
    size: Callable[[Item], int] = lambda _: 1,
) -> Iterator[Item]:
    """Yield the items, advancing by each one's `size` once it has been dealt with."""
    if not _showing.get():
        yield from items
        return
    with (_bar if sys.stderr.isatty() else _log)(description, total) as show:
        done = 0
        for item in items:
            yield item
            done += size(item)
            show(done)


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=total)
        yield lambda done: progress.update(task, completed=done)


@contextmanager
def _log(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    last_shown = time.monotonic()

    def show(done: int) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown > _SECONDS_BETWEEN_LOG_LINES:
            print(f"{description}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)
            last_shown = time.monotonic()

    print(f"{description}...", file=sys.stderr)
    yield show
