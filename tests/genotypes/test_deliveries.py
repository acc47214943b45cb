"""Deliveries as labs get them: nothing partial is read, and nobody vanishes."""

import gzip
import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from pipeline.errors import InputError, PipelineError, UsageError
from pipeline.genotypes.align import align
from pipeline.genotypes.read import Downloads, read_genotypes
from pipeline.genotypes.store import open_store, write_store
from tests.genotypes import writers
from tests.genotypes.people import letters, make_people
from tests.genotypes.writers import save

FEW = make_people(44)


def one(number):
    return FEW.select(np.array([number]))


def ids(plate):
    return plate.samples["sample_id"].tolist()


@pytest.mark.parametrize(
    ("kept", "counted"), [({1}, 44), ({1, 2, 5}, 44), ({1, 2, 3, 4, 5, 6}, 44), ({1, 2, 3}, 50)]
)
def test_some_of_a_reports_files(kept, counted, tmp_path):
    source = writers.split_report(FEW, tmp_path)
    for path in tmp_path.glob("*.csv"):
        text, changed = re.subn(r"(Num SNPs\W+)44", rf"\g<1>{counted}", path.read_text())
        assert changed == path.name.count("FinalReport")
        path.write_text(text)
    for number in set(range(1, 8)) - kept:
        (tmp_path / f"plate_FinalReport{number}.csv").unlink()
    missing = ", ".join(str(n) for n in range(1, 8) if n not in kept)
    with pytest.raises(
        InputError, match=f"report's 7 files, of which these are missing: {missing};"
    ):
        read_genotypes(source)


@pytest.mark.parametrize(
    "copy",
    [
        "b.vcf.part",
        "b.vcf.crdownload",
        ".b.vcf.Ab12Cd",
        "b.vcf.6eF5b5da",
        "a.vcf.aria2",
        ".b.vcf.icloud",
        "b.vcf_.gstmp",
    ],
)
@pytest.mark.parametrize("named", [".", "*.vcf"])
def test_an_unfinished_copy(copy, named, tmp_path):
    writers.vcf(FEW, tmp_path, "a.vcf")
    for harmless in (".DS_Store", "._a.vcf", "~WRL1.tmp", "report.pdf.part", "a.vcf.20270102.log"):
        (tmp_path / harmless).touch()
    assert ids(read_genotypes(tmp_path / named)) == ids(FEW)
    (tmp_path / copy).touch()
    with pytest.raises(UsageError, match="unfinished copy"):
        read_genotypes(tmp_path / named)


@pytest.mark.parametrize("promise", ["chr2.vcf.gz.tbi", "md5sum.txt", "chr2.vcf.gz.md5"])
def test_an_index_or_a_checksum_of_a_file_that_is_not_there(promise, tmp_path):
    writers.vcf(FEW, tmp_path, "chr1.vcf")
    save(tmp_path / promise, [f"{'0' * 32}  out/chr{number}.vcf.gz" for number in (1, 2)])
    with pytest.raises(UsageError, match=r"lacks chr2\.vcf\.gz"):
        read_genotypes(tmp_path)


def test_a_bed_of_full_length_whose_end_never_arrived(tmp_path):
    path = writers.bed(make_people(6000, "abcdefgh"), tmp_path)
    path.write_bytes(path.read_bytes()[:7003] + bytes(5000))
    with pytest.raises(InputError, match="ends in zeros"):
        read_genotypes(path)


@pytest.mark.parametrize("layout", ["GENO", "TGENO"])
@pytest.mark.parametrize("member", ["ind", "snp"])
def test_a_packed_sets_tables_were_reordered(layout, member, tmp_path):
    source, table = writers.eigenstrat(FEW, tmp_path, layout), tmp_path / f"plate.{member}"
    save(table, table.read_text().splitlines()[::-1])
    with pytest.raises(InputError, match=rf"plate\.{member}: .*hashcheck: false"):
        read_genotypes(source)
    assert_array_equal(read_genotypes(source, hashcheck=False).load().calls, FEW.calls)


@pytest.mark.parametrize("layout", ["text", "GENO"])
def test_people_labelled_ignore_are_left_out_and_counted(layout, tmp_path):
    source, ind = writers.eigenstrat(FEW, tmp_path, layout), tmp_path / "plate.ind"
    ind.write_text(ind.read_text().replace("Pop", "Ignore", 2))
    write_store(read_genotypes(source), tmp_path / "a.vcz")
    plate = open_store(tmp_path / "a.vcz")
    assert (ids(plate), plate.skipped) == (ids(FEW)[2:], {"samples labelled Ignore": 2})
    assert_array_equal(plate.load().calls, FEW.calls[:, 2:])


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([int(cell) if cell.isdecimal() else cell for cell in row])
    book.copy_worksheet(book.active)
    book.save(path)


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_kits_however_they_were_filed(archive, tmp_path):
    kits = tmp_path / "kits"
    writers.download(one(0), kits)
    writers.download(one(1), kits / "batch 2" / "late")
    for number in (2, 3):
        folder = kits / ids(FEW)[number]
        writers.download(one(number), folder, "ancestry").rename(folder / "AncestryDNA.txt")
    text = writers.download(one(4), tmp_path).read_text()
    workbook(kits / "S5.xlsx", [line.split("\t") for line in text.splitlines()])
    workbook(kits / "people.xlsx", [["sample_id", "sex"], ["S1", "male"]])
    (kits / "S6.bam").write_bytes(b"BAM\0")
    source = kits if not archive else tmp_path / shutil.make_archive(kits, archive, kits)
    plate = read_genotypes(source)
    assert sorted(ids(plate)) == ids(FEW)[:5]
    assert letters(plate.named(ids(FEW)[:5])) == letters(FEW.select(slice(5)))
    assert list(plate.skipped.values()) == [1, 1]
    assert sorted(ids(read_genotypes(kits / "*"))) == ids(FEW)[:5]


def test_many_downloads_are_read_in_groups_with_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.genotypes.read._DOWNLOADS_IN_GROUP", 3)
    for number in range(7):
        own = one(number).at(np.arange(number % 2, 44))
        path = writers.download(own, tmp_path, "ancestry" if number == 4 else "23andme")
        path.write_text(path.read_text() + "rs9\t22\t5\tCTGG\n" * (number in (0, 6)))
    (tmp_path / "S8.bam").write_bytes(b"BAM\0")
    downloads = Downloads.of(tmp_path)
    assert list(map(len, downloads.groups)) == [3, 3, 1]
    merged = downloads.merge([downloads.read(group) for group in downloads.groups])
    whole = read_genotypes(tmp_path)
    assert merged.variants.equals(whole.variants)
    assert merged.samples.equals(whole.samples)
    assert_array_equal(merged.calls, whole.calls)
    assert merged.skipped == whole.skipped
    assert list(merged.skipped.values()) == [2, 1]

    writers.download(one(0), tmp_path / "again")
    writers.download(one(1), tmp_path / "again")
    assert Downloads.of(tmp_path) is None


@pytest.mark.parametrize("name", ["Bob.7z", "Bob.xlsx", "sub/Bob.txt", "link.txt"])
def test_a_kit_that_cannot_be_read_fails_by_name(name, tmp_path):
    writers.download(one(0), tmp_path)
    if name == "link.txt":
        (tmp_path / name).symlink_to("nowhere")
    else:
        save(tmp_path / name, ["PK\0"])
    with pytest.raises(PipelineError, match=name):
        read_genotypes(tmp_path)


def test_an_imputation_servers_folder(tmp_path):
    for contig in ("1", "2"):
        part = FEW.at(np.flatnonzero(FEW.variants["contig"] == contig))
        writers.vcf(part, tmp_path, f"chr{contig}.dose.vcf")
        writers.vcf(part, tmp_path, f"chr{contig}.empiricalDose.vcf")
        writers.compress(save(tmp_path / f"chr{contig}.info", ["SNP\tREF(0)\tALT(1)\tRsq"]), "gz")
        shutil.make_archive(tmp_path / f"chr_{contig}", "zip", tmp_path, f"chr{contig}.dose.vcf")
    save(
        tmp_path / "sites.vcf",
        ["##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"],
    )
    for name in ("statistics.txt", "snps-excluded.txt", "qcreport.html", "logs/chr_1.txt"):
        save(tmp_path / name, ["Some words."])
    assert letters(read_genotypes(tmp_path)) == letters(FEW)[:4]


@pytest.mark.parametrize("vendor", ["23andme", "ancestry", "myheritage"])
def test_odd_rows_in_a_download_are_counted_unless_they_abound(vendor, tmp_path):
    path = writers.download(one(0), tmp_path, vendor)
    separator, sound = "," if vendor == "myheritage" else "\t", path.read_text()

    def read(*calls):
        rows = [("rs9", "22", "5", *[call] * (1 + (vendor == "ancestry"))) for call in calls]
        path.write_text(sound + "".join(separator.join(row) + "\n" for row in rows))
        return read_genotypes(path)

    plate = read("CTGGTGGG", "<INS>", "-/TC", "NoCall", "", "---", "??", "#REF!")
    assert letters(plate) == letters(one(0)) + [["--"]] * 4
    assert list(plate.skipped.values()) == [3, 1]
    with pytest.raises(InputError, match="like 29 other rows"):
        read(*["#REF!"] * 30)


@pytest.mark.parametrize("spelling", ["bases", "codes", "numbers"])
def test_an_axiom_table_with_its_annotation_file(spelling, tmp_path):
    writers.axiom(FEW, tmp_path, spelling, annotated=False)
    shutil.copy(tmp_path / "AxiomGT1.calls.txt", tmp_path / "AxiomGT1.confidences.txt")
    rows = [
        (
            "Probe Set ID",
            "dbSNP RS ID",
            "Chromosome",
            "Physical Position",
            "Strand",
            "Allele A",
            "Allele B",
        )
    ]
    rows += [
        (f"AX-{s.Index}", s.id, s.contig, s.position, "+", s.ref, s.alt) for s in writers.snps(FEW)
    ]
    rows += [("AX-indel", "---", "---", "---", "---", "-", "TC")]
    lines = ["##For information, see the README", *([f'"{cell}"' for cell in row] for row in rows)]
    annotation = save(tmp_path / "Axiom.na36.annot.csv", lines, ",")
    plate = read_genotypes(tmp_path, annotation)
    assert (ids(plate), letters(plate)) == (ids(FEW), letters(FEW))
    assert plate.variants[["id", "position"]].equals(FEW.variants[["id", "position"]])
    with pytest.raises(InputError, match="annotation CSV"):
        read_genotypes(tmp_path)


@pytest.mark.parametrize(
    ("kept", "has_sex"),
    [
        ([1], False),
        ([0, 1], False),
        ([0, 1, 5], False),
        ([1, 4, 5], True),
        ([0, 1, 4, 5], True),
        ([1, 2, 3, 4, 5], True),
        ([0, 1, 2, 3, 4], True),
    ],
)
def test_a_ped_with_fewer_leading_columns(kept, has_sex, tmp_path):
    path = writers.ped(FEW, tmp_path)
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    plate = read_genotypes(save(path, [[row[n] for n in kept] + row[6:] for row in rows]))
    assert (ids(plate), letters(plate)) == (ids(FEW), letters(FEW))
    assert plate.samples["sex"].equals(FEW.samples["sex"]) == has_sex


@pytest.mark.parametrize("codes", ["1 -9", "1 2", "0 0"])
@pytest.mark.parametrize("extra", [1, 2])
def test_a_map_that_is_too_long_does_not_shift_the_calls(codes, extra, tmp_path):
    save(tmp_path / "a.map", [(1, f"rs{n}", 0, n + 1) for n in range(3 + extra)])
    with pytest.raises(InputError, match="alleles where"):
        read_genotypes(save(tmp_path / "a.ped", [f"F a 0 0 {codes} A G C C 0 0"]))


def test_wider_tables_sids_and_excluded_snps(tmp_path):
    source = writers.bed(FEW.select(slice(3)), tmp_path)
    save(tmp_path / "plate.fam", [f"F {name} 0 0 1 1 2.5 x" for name in "abc"])
    bim = tmp_path / "plate.bim"
    bim.write_text(bim.read_text().replace(f"\t{FEW.variants['position'][1]}\t", "\t-7\t"))
    plate = read_genotypes(source)
    assert ids(plate) == list("abc")
    assert (align(plate, FEW.variants).calls[1:3] >= 0).any(axis=1).tolist() == [False, True]
    (tmp_path / "plate.fam").unlink()
    save(tmp_path / "plate.psam", ["#a comment", "#IID SID SEX", "a 1 1", "a 2 1", "b 1 2"])
    assert ids(read_genotypes(tmp_path / "plate")) == ["a_1", "a_2", "b"]


@pytest.mark.parametrize(
    "command",
    [
        "plink1.9 --recode transpose",
        "plink1.9 --recode lgen",
        "plink1.9 --recode compound-genotypes",
        "plink1.9 --make-bed --allele1234",
        "plink1.9 --recode --allele1234 --output-chr chrM",
        "plink2 --export ind-major-bed",
        "plink2 --make-bpgen",
        "plink2 --make-pgen vzs pvar-cols=+cm,+vcfheader psam-cols=+sid,+parents",
    ],
)
@pytest.mark.slow
def test_every_set_that_plink_writes(command, program, tmp_path):
    plink, *flags = command.split()
    (out := tmp_path / "out").mkdir()
    source = writers.bed(FEW, tmp_path).with_suffix("")
    subprocess.run([program(plink), "--bfile", source, *flags, "--out", out / "P"], check=True)
    for named in (out, out / "P"):
        assert letters(read_genotypes(named)) == letters(FEW)


@pytest.mark.parametrize("top", [b"##fileformat=VCFv4.2\n", b"rs1\t1\t5\tAG\n"])
def test_a_gzip_of_blank_lines_is_refused_early(top, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(top) + gzip.compress(b"\n" * 2**22) * 200)
    with pytest.raises(InputError, match="bytes of blank lines"):
        read_genotypes(tmp_path / "a.gz")
