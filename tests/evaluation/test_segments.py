from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import UsageError
from pipeline.evaluation.segments import TRUTH_COLUMNS, read_true_segments, score_segments
from tests.reference import segments as twin

CONTINENT = pd.Series({"GBR": "Europe", "FIN": "Europe", "YRI": "Africa"})
VARIANTS = pd.DataFrame({"contig": ["2"] * 100 + ["10"] * 100, "position": [*range(1, 101)] * 2})
HEADER = ",".join(TRUTH_COLUMNS) + "\n"


def table(*rows):
    columns = [*TRUTH_COLUMNS, "probability"][: len(rows[0])]
    return pd.DataFrame(rows, columns=columns).assign(continent_probability=1.0)


def random_segments(rng):
    """One person's segments, in no order and with gaps."""
    rows = []
    for side in (1, 2):
        for contig in ("2", "10"):
            cuts = np.unique([1, *rng.integers(2, 120, 5), 120])
            for start, stop in pairwise(cuts):
                rows.append(("a", side, contig, start, stop - 1, rng.choice(CONTINENT.index), 0.5))
    return table(*rows).sample(frac=0.85, random_state=rng)


@pytest.mark.parametrize("seed", range(8))
def test_the_score_is_that_of_every_snp_in_turn(seed):
    rng = np.random.default_rng(seed)
    painted, truth = random_segments(rng), random_segments(rng)
    variants = VARIANTS.sample(120, random_state=rng)
    summary, _, people = score_segments(painted, truth, variants, CONTINENT)
    for row, names in enumerate((CONTINENT.index.to_series(), CONTINENT)):
        tables = (each.assign(region=each["region"].map(names)) for each in (painted, truth))
        expected = twin.wrongly_painted(*tables, variants)
        found = summary.loc[row, ["wrongly_painted", "wrong_with_sides"]]
        assert tuple(found) == pytest.approx(expected)
        assert people.iloc[0, row] == pytest.approx(expected[0])


def test_calibration_weighs_segments_by_their_alleles():
    truth = table(
        ("a", 1, "2", 1, 100, "GBR"),
        ("a", 2, "2", 1, 100, "YRI"),
        ("absent", 1, "2", 1, 100, "GBR"),
    )
    painted = table(
        ("a", 1, "2", 1, 80, "YRI", 1.0),
        ("a", 2, "2", 1, 60, "GBR", 0.92),
        ("a", 2, "2", 61, 80, "FIN", 0.88),
        ("a", 1, "2", 81, 90, "GBR", 0.5),
        ("a", 2, "2", 81, 90, "GBR", 0.5),
        ("a", 2, "10", 1, 100, "FIN", 0.7),
    )
    summary, calibration, _ = score_segments(painted, truth, VARIANTS, CONTINENT)
    assert summary["people"].tolist() == [1, 1]
    np.testing.assert_allclose(summary["wrongly_painted"], [0.25, 0.15])
    np.testing.assert_allclose(summary["unpainted"], 0.1)
    found = calibration.query("level == 'region'")[["from", "segments", "probability", "right"]]
    np.testing.assert_allclose(found, [[0.45, 2, 0.5, 0.5], [0.85, 2, 0.91, 0.75], [0.99, 1, 1, 1]])


def test_nobody_in_common_gives_empty_tables():
    painted, truth = table(("a", 1, "2", 1, 9, "GBR", 1)), table(("b", 1, "2", 1, 9, "GBR"))
    assert all(each.empty for each in score_segments(painted, truth, VARIANTS, CONTINENT))


def test_a_table_as_other_programs_write_it(tmp_path):
    rows = ["Sample;Haplotype;Chrom;Start;End;Ancestry", *["007;1;chr2;1;50;gbr"] * 2]
    (tmp_path / "t.csv").write_text("\n".join([*rows, "007;2;chrX;1;50;YRI"]))
    found = read_true_segments(tmp_path / "t.csv", list(CONTINENT.index))
    assert found.to_numpy().tolist() == [["007", 1, "2", 1, 50, "GBR"]]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("a,0,2,60,70,GBR", "write 1 or 2"),
        ("a,1,2,70,60,GBR", "from start on"),
        ("a,1,2,NA,60,GBR", "write a position"),
        ("a,1,2,50,70,FIN", "ends are inclusive"),
        ("a,1,two,60,70,GBR", "write 1 to 22"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, problem):
    (tmp_path / "t.csv").write_text(f"{HEADER}a,1,2,1,50,GBR\n{row}\n")
    with pytest.raises(UsageError, match=f"line 3.*{problem}"):
        read_true_segments(tmp_path / "t.csv", list(CONTINENT.index))
