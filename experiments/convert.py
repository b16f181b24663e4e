"""Turn a corpus's original downloads into a table of text, label and domain.

    python -m experiments.convert --corpus=senti --data=downloads --out=senti.parquet

docs/corpora.md says what to download.
"""

import sys
from pathlib import Path

from absl import flags
from absl.flags import argparse_flags

from experiments.converters import CORPORA
from experiments.converters.sources import convert, left_out, locate
from moda_jax.errors import ModaError, check_seed
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import check_table_target, write_table


def main(arguments: list[str]) -> int:
    # The global flags are left out: other launchers give --data another meaning there.
    parser = argparse_flags.ArgumentParser(
        description=__doc__, inherited_absl_flags=flags.FlagValues()
    )
    parser.add_argument("--corpus", required=True, choices=CORPORA)
    parser.add_argument("--data", required=True, help="Files, or folders to search: PATH[,PATH].")
    parser.add_argument("--out", required=True, type=Path, help="The table, such as senti.parquet.")
    parser.add_argument("--seed", default=0, type=int, help="Seed of every sample.")
    try:
        given = parser.parse_args(arguments)
        check_seed(given.seed)
        found = locate(CORPORA[given.corpus], [Path(p) for p in given.data.split(",") if p])
        check_table_target(given.out, found.values())
        table = convert(found, given.seed)
        for remark in left_out(CORPORA[given.corpus], found):
            print(f"convert: {remark}", file=sys.stderr)
        write_table(given.out, [read_table(table)])
    except (ModaError, OSError, flags.Error) as error:
        print(f"convert: {error}", file=sys.stderr)
        return 2
    print(table.groupby(["label", "domain"]).size().unstack(fill_value=0).to_string())
    print(f"Wrote {len(table):,} rows to {given.out}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
