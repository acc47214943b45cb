import gzip
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.read import read_genotypes
from tests.genotypes.people import at_rows, make_people
from tests.genotypes.writers import bcf, save, vcf_lines


def test_haploid_half_polyploid_and_multiallelic_calls(tmp_path, capfd):
    records = [
        ("chrX", 1, "rs1", "A", "G", "0", "1", "./1", "1|0", "."),
        ("chr1", 2, "rs2", "A", "C,G", "0/0", "0/1", "0/2", "1/2", "2/2"),
        ("chr1", 3, ".", "a", "AT", "0/1", "0/0/1", "1/1", "0/7", "./."),
        ("chr1", 4, ".", "T", "C,<NON_REF>", "0/0", "0/1", "1/1", "0/2", "0/0"),
    ]
    plate = read_genotypes(save(tmp_path / "a.vcf", vcf_lines("abcde", records)))
    assert (plate.variants["ref"] + ">" + plate.variants["alt"]).tolist() == [
        "A>G",
        "A>C",
        "A>G",
        "A>AT",
        "T>C",
    ]
    assert plate.calls.tolist() == [
        [0, 2, -1, 1, -1],
        [0, 1, -2, -2, -2],
        [0, -2, 1, -2, 2],
        [1, -1, 2, -1, -1],
        [0, 1, 2, -2, 0],
    ]
    assert align(plate, plate.variants[2:3]).calls.tolist() == [[0, -1, 1, -1, 2]]
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "start"), [("a.vcf", b"##"), ("a.vcf.gz", b"\x1f\x8b"), ("a.bcf", b"\x1f\x8b")]
)
def test_export_is_sorted_and_reads_back(name, start, tmp_path):
    people = make_people(60, ["Zoë", "a b", "NA"])
    people.variants.loc[3, ["id", "alt"]] = ""
    people.calls[3] = 0, -1, 0
    shuffled = at_rows(people, np.random.default_rng(0).permutation(60))
    (bcf if name == "a.bcf" else write_vcf)(
        replace(shuffled, calls=np.where(shuffled.calls < 0, np.int8(-2), shuffled.calls)),
        tmp_path / name,
    )
    again = read_genotypes(tmp_path / name)
    assert again.variants.equals(people.variants)
    assert again.samples["sample_id"].tolist() == ["Zoë", "a b", "NA"]
    assert_array_equal(again.calls, people.calls)
    assert [path.read_bytes()[:2] for path in tmp_path.iterdir()] == [start]


@pytest.mark.parametrize(
    ("sound", "damaged", "place"),
    [(b"Zoe", b"Zo\xeb", "header"), (b"\x11\x01\x21", b"\x11\x01\x05", "record 1")],
)
def test_a_damaged_bcf_is_refused(tmp_path, sound, damaged, place):
    path = bcf(make_people(5, ["Zoe"]), tmp_path / "plate.bcf")
    path.write_bytes(gzip.decompress(path.read_bytes()).replace(sound, damaged))
    with pytest.raises(InputError, match=place):
        read_genotypes(path)


def test_a_short_row_is_not_made_up_for_by_a_long_one(tmp_path):
    records = [("1", n + 1, f"rs{n}", "A", "G", "0/0", "0/1") for n in range(5000)]
    records[-3], records[-2] = records[-3][:-1], (*records[-2], "0/1")
    with pytest.raises(InputError, match="one call per sample"):
        read_genotypes(save(tmp_path / "a.vcf", vcf_lines("ab", records)))
