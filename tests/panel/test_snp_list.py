import numpy as np
import pytest

from pipeline.panel.merge import listed_snps
from pipeline.simulation.world import simulate_world
from tests.panels import write_calls

VARIANTS = simulate_world(4000, sex_chromosomes=False).variants
ARRAY = VARIANTS[::2]


@pytest.mark.parametrize(
    "lines",
    [
        ARRAY["id"],
        '"GSA-' + ARRAY["id"] + '",x\r',
        "chr" + ARRAY["contig"] + ":" + ARRAY["position"].astype(str),
    ],
    ids=["names", "probe names in a spreadsheet", "positions"],
)
def test_text_names_the_snps(tmp_path, lines):
    (tmp_path / "array.csv").write_text("\n".join(["SNP", *lines]))
    assert VARIANTS[listed_snps(tmp_path / "array.csv", VARIANTS)].equals(ARRAY)


def test_a_plate_matches_by_position_and_its_bim_alone_by_name(tmp_path):
    write_calls(tmp_path / "plate", ARRAY, np.zeros((len(ARRAY), 1), np.int8), ["x"])
    assert VARIANTS[listed_snps(tmp_path / "plate.bim", VARIANTS.assign(id=""))].equals(ARRAY)
    (tmp_path / "plate.bed").unlink()
    assert VARIANTS[listed_snps(tmp_path / "plate.bim", VARIANTS)].equals(ARRAY)
