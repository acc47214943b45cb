"""What docs/quality-control.md says of swapped samples, through real batches."""

import pandas as pd
import pytest

from pipeline import api
from tests.qc.swaps import swap_counts


@pytest.mark.slow
def test_swaps_within_families_are_caught_by_sex_or_by_an_earlier_assay(data):
    people = api.read_genotypes(data / "families/hapmap2_trios.bed").load()
    table = pd.read_csv(data / "families/hapmap2_trios_samples.tsv", sep="\t", index_col=0)
    table = table.loc[people.samples["sample_id"]]
    counts = swap_counts(people, table["region"], table["family"])
    assert counts["swaps"].min() >= 20
    assert counts.loc[(0, "same"), "caught"] == 0
    visible = counts.drop([(0, "same")])
    assert visible["both_flagged"].tolist() == visible["swaps"].tolist()
