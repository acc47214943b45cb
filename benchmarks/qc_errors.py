"""False alarms and missed faults of the sample checks, on any labelled PLINK set.

Half of the people make the panel and the other half are checked, clean and then with each fault.
Then the halves change places. `--swaps` instead exchanges people's labels, in real batches.
"""

import argparse
from pathlib import Path

from pipeline.genotypes.read import read_genotypes
from pipeline.tables import read_table
from tests.qc.known_faults import error_counts
from tests.qc.swaps import swap_counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genotypes", type=Path)
    parser.add_argument("samples", type=Path, help="a table of sample_id and labels")
    parser.add_argument("--label", default="region", help="the column of labels")
    parser.add_argument("--without", nargs="*", default=[], help="labels that the panel lacks")
    parser.add_argument("--per-region", type=int, help="the most references in a region")
    parser.add_argument("--swaps", metavar="COLUMN", help="swap people who have this in common")
    parser.add_argument("--earlier", type=Path, help="for --swaps, other assays of the same IDs")
    options = parser.parse_args()
    genotypes = read_genotypes(options.genotypes).load()
    columns = dict.fromkeys(filter(None, ["sample_id", options.label, options.swaps]))
    table = read_table(options.samples, list(columns)).rows.set_index("sample_id")
    table = table.reindex(genotypes.samples["sample_id"])
    labels = table[options.label].mask(table[options.label].isin(options.without))
    if options.swaps:
        earlier = options.earlier and read_genotypes(options.earlier).load()
        print(swap_counts(genotypes, labels, table[options.swaps], earlier).to_string())
    else:
        print(error_counts(genotypes, labels, options.per_region))


if __name__ == "__main__":
    main()
