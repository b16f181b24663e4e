"""Summaries as plain text."""

from moda_jax.report.blocks import Block, Table

_MOST_ROWS = 40
_WIDEST = 10_000  # A long line is left to the terminal, and never cut short.


def as_plain_text(*blocks: Block) -> str:
    return "\n\n".join(_table(each) if isinstance(each, Table) else each for each in blocks if each)


def _table(table: Table) -> str:
    import rich.console
    import rich.table

    (header, rows, names), more = table.shortened(_MOST_ROWS)
    grid = rich.table.Table(*header, box=None, pad_edge=False)
    for column in grid.columns[names:]:
        column.justify = "right"
    for row in rows:
        grid.add_row(*row)
    console = rich.console.Console(width=_WIDEST, color_system=None, markup=False, emoji=False)
    with console.capture() as captured:
        console.print(grid)
    return (captured.get() + more).rstrip()
