import numpy as np
import pytest

from pipeline.panel.snp_list import SnpList
from pipeline.simulation.world import simulate_world
from tests.panels import write_calls

VARIANTS = simulate_world(4000, sex_chromosomes=False).variants
ARRAY = VARIANTS[::2]


def listed_snps(path, variants):
    return SnpList.read(path).holds(variants)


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


def test_a_plate_or_its_bim_matches_by_name_or_on_one_build_by_position(tmp_path):
    write_calls(tmp_path / "plate", ARRAY, np.zeros((len(ARRAY), 1), np.int8), ["x"])
    assert VARIANTS[listed_snps(tmp_path / "plate.bim", VARIANTS.assign(id=""))].equals(ARRAY)
    (tmp_path / "plate.bed").unlink()
    assert VARIANTS[listed_snps(tmp_path / "plate.bim", VARIANTS)].equals(ARRAY)
    assert VARIANTS[listed_snps(tmp_path / "plate.bim", VARIANTS.assign(id=""))].equals(ARRAY)
    other_build = VARIANTS.assign(position=np.roll(VARIANTS["position"], 1))
    assert VARIANTS[listed_snps(tmp_path / "plate.bim", other_build)].equals(ARRAY)
