import numpy as np
import pytest
from bed_reader import open_bed
from numpy.testing import assert_array_equal

from pipeline.errors import InputError
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.read import read_genotypes
from tests.genotypes import writers
from tests.genotypes.people import letters, make_people


@pytest.mark.parametrize("ids", ["a", "abcd", "abcdefg"])
def test_bed_reader_reads_what_we_write(ids, tmp_path):
    people = make_people(30, ids)
    people.calls[0, 0] = -2
    people.variants.loc[1, ["id", "alt"]] = ""
    people.variants.loc[2, "id"] = 'rs1,"rs2"'
    write_plink(people, tmp_path / "P.v1")
    theirs = open_bed(tmp_path / "P.v1.bed").read(dtype="int8").T
    assert_array_equal(theirs, np.where(people.calls < 0, -127, people.calls))
    again = read_genotypes(tmp_path / "P.v1")
    assert again.variants.equals(people.variants)
    assert again.samples.equals(people.samples)


def test_real_calls_agree_with_bed_reader(data):
    theirs = open_bed(data / "families" / "hapmap2_trios.bed")
    ours = read_genotypes(data / "families" / "hapmap2_trios.bed").load()
    assert_array_equal(ours.calls, np.maximum(theirs.read(dtype="int8").T, -1))
    assert ours.variants["alt"].tolist() == theirs.allele_1.tolist()


def test_spaces_in_ids_become_underscores_unless_that_confuses_two(tmp_path):
    write_plink(make_people(5, ["a b", "c"]), tmp_path / "P")
    assert read_genotypes(tmp_path / "P").samples["sample_id"].tolist() == ["a_b", "c"]
    with pytest.raises(InputError, match="'a_b'"):
        write_plink(make_people(5, ["a b", "a_b"]), tmp_path / "Q")
    assert not list(tmp_path.glob("Q*"))


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("bed", lambda content: content[:-1], "has 62 bytes where 7 samples and 30 SNPs need 63"),
        ("bed", lambda content: b"\x6c\x1c" + content[2:], "does not start like"),
        ("bed", lambda content: b"", "is empty"),
        ("fam", lambda content: content.partition(b"\n")[2], "lists 6 samples, but the .bed has"),
        ("bim", lambda content: content + b"1 rs1 0 x A G\n", "line 31: the position 'x'"),
    ],
)
def test_a_damaged_set(member, change, cause, tmp_path):
    source, file = writers.bed(make_people(30), tmp_path), tmp_path / f"plate.{member}"
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(InputError, match=rf"plate\.{member}.*{cause}"):
        read_genotypes(source)


def test_ped_with_words_for_alleles_and_a_map_from_r(tmp_path):
    writers.save(tmp_path / "a.map", ["1  rs1  1e+05", " 1 rs2\t7 "])
    writers.save(tmp_path / "a.ped", ["F a 0 0 1 -9  AT AT  C 0", "F b 0 0 2 -9\tA AT\tc T"])
    plate = read_genotypes(tmp_path / "a")
    assert letters(plate) == [["ATAT", "AAT"], ["--", "CT"]]
    assert plate.variants["position"].tolist() == [100_000, 7]
