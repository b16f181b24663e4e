"""Summaries as HTML for a notebook. All text is escaped, and there is no style sheet."""

from collections.abc import Sequence
from html import escape

from moda_jax.report.blocks import Block, Table

_MOST_ROWS, _LONGEST_CELL = 12, 160


def as_html(title: str, *blocks: Block) -> str:
    parts = (_table(each) if isinstance(each, Table) else _paragraph(each) for each in blocks)
    # Without these classes, Jupyter sets the text between two dollar signs as mathematics.
    start = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<p><b>{escape(title)}</b></p>{''.join(parts)}</div>"


def _paragraph(text: str) -> str:
    return text and f"<p>{escape(text)}</p>"


def _table(table: Table) -> str:
    (header, rows, names), more = table.shortened(_MOST_ROWS)

    def line(tag: str, cells: Sequence[str]) -> str:
        aligned = (
            f'<{tag} style="text-align:{"left" if position < names else "right"}">'
            f"{escape(cell[:_LONGEST_CELL])}{'...' * (len(cell) > _LONGEST_CELL)}</{tag}>"
            for position, cell in enumerate(cells)
        )
        return f"<tr>{''.join(aligned)}</tr>"

    head = f"<thead>{line('th', header)}</thead>" if header else ""
    body = "".join(line("td", cells) for cells in rows)
    return f"<table>{head}<tbody>{body}</tbody></table>{_paragraph(more)}"
