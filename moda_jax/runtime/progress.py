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
    """Within this block, long work shows a bar, or a line now and then if output is a file.

    >>> import moda_jax
    >>> with show_progress():
    ...     scored = moda_jax.predict("sentiment", ["Good", "Bad"])
    """
    token = _showing.set(True)
    try:
        yield
    finally:
        _showing.reset(token)


def say(message: str) -> None:
    if _showing.get():
        print(message, file=sys.stderr)


def duration(seconds: float) -> str:
    """A rough length of time.

    >>> duration(40), duration(400), duration(40_000)
    ('40 seconds', '7 minutes', '11 hours')
    """
    if seconds < 120:
        return f"{max(seconds, 2):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"


def track(
    items: Iterable[Item],
    description: str,
    total: int | None = None,
    size: Callable[[Item], int] = lambda _: 1,
    position: Callable[[Item], tuple[int, int]] | None = None,
) -> Iterator[Item]:
    """Yield the items, advancing by each one's `size` once it has been dealt with.

    Items that know how much is done, and of what total, give that as their `position`.
    """
    if not _showing.get():
        yield from items
        return
    with (_bar if sys.stderr.isatty() else _log)(description, total) as show:
        done = 0
        for item in items:
            yield item
            done, total = position(item) if position else (done + size(item), total)
            show(done, total)


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[int, int | None], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=total)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def _log(description: str, total: int | None) -> Iterator[Callable[[int, int | None], None]]:
    last_shown = time.monotonic()

    def show(done: int, total: int | None) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown > _SECONDS_BETWEEN_LOG_LINES:
            print(f"{description}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)
            last_shown = time.monotonic()

    print(f"{description}...", file=sys.stderr)
    yield show
