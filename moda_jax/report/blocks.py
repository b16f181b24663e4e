"""What a summary is made of, whichever way it is shown: paragraphs and tables."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """Cells of text. The first `names` columns are names or texts, and the rest are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1

    def shortened(self, most_rows: int) -> tuple["Table", str]:
        """The first rows, and a line that counts the others if there are any."""
        more = len(self.rows) - most_rows
        return self._replace(rows=self.rows[:most_rows]), f"... and {more:,} more" * (more > 0)


Block = str | Table
