import gzip

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import InputError
from pipeline.genotypes.genetic_map import (
    BUILDS,
    centimorgans,
    detect_build,
    has_placeholder_positions,
    read_map,
    shipped_map,
)


def sites(contigs, positions):
    return pd.DataFrame({"contig": contigs, "position": positions})


def bim(path):
    table = pd.read_csv(path, sep=r"\s+", header=None, dtype={0: str})
    return sites(table[0], table[3])


@pytest.mark.parametrize(
    ("name", "build", "placeholders"),
    [
        ("builds/1kg_phase1_grch37", "GRCh37", False),
        ("1kg/1kg", "GRCh37", False),
        ("painting/1kg_chr22/mixed", "GRCh37", False),
        ("builds/hapmap3_ncbi36", None, False),
        ("families/hapmap2_trios", None, False),
        ("families/admixed_families", None, True),
    ],
)
def test_real_builds_are_told(data, name, build, placeholders):
    variants = bim(data / f"{name}.bim")
    assert detect_build(variants) == build
    assert (centimorgans(variants) is None) == placeholders


def test_each_build_is_told_from_its_snps_and_a_mixture_from_neither():
    snps = {build: sites("2", shipped_map(build).knots["2"][0][:2000]) for build in BUILDS}
    assert [detect_build(variants) for variants in snps.values()] == list(BUILDS)
    assert detect_build(pd.concat(snps.values())) is None


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        (np.zeros(500, int), True),
        (np.arange(1, 501), True),
        (np.arange(1, 501) * 1000, True),
        (np.arange(1, 501) * 100_000, False),
        (np.random.default_rng(0).integers(1, 2_000_000, 500), False),
    ],
)
def test_placeholder_positions(positions, expected):
    assert has_placeholder_positions(sites("1", positions)) == expected


@pytest.mark.parametrize("build", [*BUILDS, None])
def test_shipped_maps_have_the_known_lengths(build):
    lengths = {contig: cm[-1] - cm[0] for contig, (_, cm) in shipped_map(build).knots.items()}
    assert [lengths[c] for c in ("1", "22", "X")] == pytest.approx([286, 74, 181], abs=2)


def test_an_unknown_build_gets_nearly_the_right_distances(data):
    old, new = (bim(data / f"builds/{n}.bim") for n in ("hapmap3_ncbi36", "1kg_phase1_grch37"))
    on_2 = (old["contig"] == "2") & (new["contig"] == "2")
    apart = [np.diff(centimorgans(variants)[on_2][::100]) for variants in (old, new)]
    assert np.median(np.abs(apart[0] / apart[1] - 1)) < 0.1


KNOTS = [(1_000_000, 0.0), (2_000_000, 0.5), (4_000_000, 4.5)]
LAYOUTS = {
    "plink.map": ("", "7 . {1} {0}"),
    "shapeit.gmap.gz": ("pos\tchr\tcM", "{0}\t7\t{1}"),
    "hapmap.txt": ("Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)", "chr7\t{0}\t1\t{1}"),
    "eagle.txt": ("chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)", "7 {0} 1 {1}"),
    "impute_chr7_b37.txt": ("position COMBINED_rate(cM/Mb) Genetic_Map(cM)", "{0} 1 {1}"),
    "saved.csv": ("\ufeffCHROM,POS,CM\r", "7,{0},{1}\r\n,,\r"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_usual_layouts_give_one_map(tmp_path, name):
    header, row = LAYOUTS[name]
    text = "\n".join([header, *(row.format(*knot) for knot in KNOTS)]).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    variants = sites(["7", "7", "7", "7", "8"], [1_500_000, 3_000_000, 5_000_000, 0, 5])
    cm = read_map([tmp_path / name]).centimorgans(variants)
    assert cm == pytest.approx([0.25, 2.5, 5.7, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a genetic map"),
        ("a b\n1 2", "name its columns"),
        ("pos cM\n1 0\n1000000 1", "names no chromosome"),
        ("chr pos cM\n1 1 0\n1 1000000 x", "'1 1000000 x' lacks"),
        ("chr pos cM\n1 1 0\n1 1000000 2\n1 2000000 1", "fall at position 2000000"),
        ("1 a 0 1\n1 b 0.01 1000000", "0.01 cM a megabase"),
        ("chr pos cM\nY 1 0", "no position on"),
    ],
)
def test_a_bad_map_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_map([tmp_path / "map.txt"])
