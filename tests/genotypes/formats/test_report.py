import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import ABSENT
from pipeline.genotypes.read import read_genotypes
from tests.genotypes import writers
from tests.genotypes.people import at_rows, edited, flipped, letters, make_people, swapped

FEW = make_people(30, "abc")


@pytest.mark.parametrize("form", ["AB", "Design", "Top", "Forward", "matrix", "ped"])
def test_a_manifest_gives_the_plus_strand_and_positions(people, form, tmp_path):
    people = people.select(slice(2))
    ref_first, design, top = writers.manifest(people.variants, tmp_path / "array.csv")
    strands = {"Design": design, "Top": top, "Forward": top}
    plate = edited(swapped(people, ~ref_first), ref="A", alt="B", contig="0", position=0)
    if form in strands:
        plate = flipped(people, strands[form])
    if form in ("matrix", "ped"):
        source = writers.WRITERS[form](plate, tmp_path)
    else:
        source = writers.report(plate, tmp_path, strand=form, placed=False)
    read = read_genotypes(source, writers.compress(tmp_path / "array.csv", "zip"))
    assert_array_equal(align(read, people.variants.assign(id="")).calls, people.calls)


@pytest.mark.parametrize("write", [writers.matrix, lambda *to: writers.report(*to, strand="AB")])
def test_a_and_b_need_the_right_manifest(write, tmp_path):
    source = write(edited(FEW, ref="A", alt="B"), tmp_path)
    with pytest.raises(InputError, match="only A/B alleles; name the array's manifest"):
        read_genotypes(source)
    writers.manifest(FEW.variants[:10], tmp_path / "other.csv")
    with pytest.raises(InputError, match=r"other\.csv: lacks 20 of the 30 probes"):
        read_genotypes(source, tmp_path / "other.csv")


def test_a_probe_that_the_manifest_lacks_goes_unused(tmp_path):
    writers.manifest(FEW.variants[1:], tmp_path / "array.csv")
    plate = read_genotypes(writers.report(FEW, tmp_path, strand="Top"), tmp_path / "array.csv")
    assert (plate.variants["ref"] == "").tolist() == [True] + [False] * 29


def test_plus_is_preferred_wherever_its_columns_are(tmp_path):
    _, rows = writers.report_rows(FEW)
    names = (
        "Allele1 - Top",
        "Allele2 - Top",
        "Sample Name",
        "Allele2 - Plus",
        "SNP Name",
        "Allele1 - Plus",
    )
    rows = [("A", "A", row[1], row[3], row[0], row[2]) for row in rows]
    assert letters(read_genotypes(writers.save(tmp_path / "r.txt", [names, *rows]))) == letters(FEW)


@pytest.mark.parametrize("separator", [",", ";"])
def test_as_a_spreadsheet_saves_it(separator, tmp_path):
    names, rows = writers.report_rows(FEW)
    header = [[row] if isinstance(row, str) else row for row in writers.report_header(30, 3)]
    rows = [(row[0], f'"Doe{separator} {row[1]}"', *row[2:]) for row in rows]
    lines = [[*row, *[""] * (7 - len(row))] for row in [*header, names, *rows, [], []]]
    plate = read_genotypes(writers.save(tmp_path / "r.csv", lines, separator))
    assert letters(plate) == letters(FEW)
    assert plate.samples["sample_id"][0] == f"Doe{separator} a"


def test_with_every_cell_quoted(tmp_path):
    path = writers.report(FEW, tmp_path)
    rows = [[f'"{cell}"' for cell in line.split("\t")] for line in path.read_text().splitlines()]
    assert letters(read_genotypes(writers.save(path, rows, ","))) == letters(FEW)


def test_a_third_letter_costs_only_its_carrier(tmp_path):
    rows = [
        ("rs1", name, *call) for name, call in zip("abcd", ("AG", "GG", "AC", "A-"), strict=True)
    ]
    path = writers.save(tmp_path / "r.txt", [writers.report_rows(FEW, placed=False)[0][:4], *rows])
    target = FEW.variants[:1].assign(id="rs1", ref="A", alt="G")
    assert align(read_genotypes(path), target).calls.tolist() == [[1, 2, -1, -1]]


def test_rows_that_a_report_without_counts_lacks_are_absent(tmp_path):
    names, rows = writers.report_rows(FEW)
    plate = read_genotypes(writers.save(tmp_path / "r.txt", [names, *rows[:33], *rows[34:]]))
    assert np.argwhere(plate.calls == ABSENT).tolist() == [[3, 1]]


def test_fewer_snps_for_everyone_is_filtering_and_for_one_is_truncation(tmp_path):
    def report(genotypes):
        names, rows = writers.report_rows(at_rows(genotypes, range(20)))
        header = writers.report_header(30, len(genotypes.samples))
        return writers.save(tmp_path / "r.txt", [*header, names, *rows])

    assert read_genotypes(report(FEW)).calls.shape == (20, 3)
    with pytest.raises(InputError, match="20 of the 30 SNPs"):
        read_genotypes(report(FEW.select(slice(1))))


def test_real_reports_agree_with_the_same_study_as_ped(data):
    folder = data / "formats" / "illumina_final_report_hapmap"
    reports, ped = read_genotypes(folder / "GENEVA*"), read_genotypes(folder / "illumina_subj.ped")
    assert [name.split("_")[1][:5] for name in reports.samples["sample_id"]] == [
        "06991",
        "06985",
        "06985",
    ]
    ours = align(reports, ped.variants).calls
    theirs = ped.calls[:, [1, 0, 0]]
    both = (ours >= 0) & (theirs >= 0)
    assert both.mean() > 0.85
    assert (ours == theirs)[both].mean() > 0.999
    with pytest.raises(InputError, match="3,300 of the 1,072,820 SNPs"):
        read_genotypes(folder / "GENEVA_1M_HapMap_5.csv")


def test_real_matrix_and_its_map(data):
    folder = data / "formats" / "illumina_matrix_hgdp"
    path = folder / "HGDP_FinalReport_Forward.txt.gz"
    plate = read_genotypes(path, folder / "HGDP_Map.txt")
    names, *rows = (
        line.split() for line in gzip.decompress(path.read_bytes()).decode().splitlines()
    )
    assert plate.samples["sample_id"].tolist() == names
    assert letters(plate.select(slice(0, None, 20))) == [
        ["".join(sorted(c)) for c in row[1::20]] for row in rows
    ]
    assert plate.variants.loc[2].tolist() == ["rs1004647", "5", 109720042, "C", "T"]


def test_real_ab_report_with_a_snp_map(data):
    folder = data / "formats" / "illumina_plink_smarter"
    plate = read_genotypes(folder / "finalreport.txt", folder / "snplist.txt")
    assert letters(plate) == [["AA", "AG"], ["CC", "--"]]


def test_real_manifest_gives_the_alleles_of_illuminas_own_vcf(data, tmp_path):
    folder = data / "formats" / "illumina_sheet_manifest"
    sites = read_genotypes(folder / "small_genotype.vcf").variants
    sites = sites[(sites["ref"] + sites["alt"]).str.len() == 2].drop_duplicates("id", keep=False)
    sites = sites[~sites["id"].str.contains("[,;]")]
    rows = [
        ("SNP Name", "Allele1 - AB", "Allele2 - AB"),
        *((name, "A", "B") for name in sites["id"]),
    ]
    plate = read_genotypes(writers.save(tmp_path / "r.txt", rows), folder / "small_manifest.csv")
    assert len(sites) > 1000
    assert letters(plate) == [["".join(sorted(pair))] for pair in sites["ref"] + sites["alt"]]
    assert plate.variants["position"].tolist() == sites["position"].tolist()
