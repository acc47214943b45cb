from pathlib import Path

import pytest

from pipeline.errors import UsageError
from pipeline.genotypes.formats.names import source_name
from pipeline.genotypes.sources import find_sources, source_files
from tests.genotypes import writers
from tests.genotypes.people import make_people

FEW = make_people(20)


@pytest.mark.parametrize("named", ["P.v1", "P.v1.bed", "P.v1.fam", "P.v*", "."])
def test_a_prefix_any_member_a_glob_or_the_folder_names_a_set(named, tmp_path):
    folder = tmp_path / "run [2]"
    for ending in ("bed", "bim", "fam", "log", "nosex"):
        writers.save(folder / f"P.v1.{ending}", [])
    assert source_files(folder / named) == [folder / f"P.v1.{e}" for e in ("bed", "bim", "fam")]


def test_what_is_missing_is_named(tmp_path):
    writers.bed(FEW, tmp_path)
    (tmp_path / "plate.bim").unlink()
    (tmp_path / "empty").mkdir()
    causes = {
        "plate": r"plate\.bim: no such",
        "x.vcf": "no such",
        "x*": "no such",
        "empty": "holds no",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            source_files(tmp_path / name)


def test_a_glob_is_in_natural_order_without_indexes(tmp_path):
    for name in ("chr10.vcf", "chr2.vcf", "chrX.vcf"):
        writers.vcf(FEW, tmp_path, name)
        writers.save(tmp_path / f"{name}.gz.tbi", [])
    assert [f.name for f in source_files(tmp_path / "chr*")] == [
        "chr2.vcf",
        "chr10.vcf",
        "chrX.vcf",
    ]


def test_an_inbox(tmp_path):
    writers.bed(FEW, tmp_path)
    writers.report(FEW, tmp_path)
    writers.vcf(FEW, tmp_path, "oddly_named.dat")
    writers.downloads(FEW, tmp_path / "people")
    writers.manifest(FEW.variants, tmp_path / "array.csv")
    others = {
        "arriving.psam": "",
        "broken.vcf": "nonsense",
        "broken.txt.gz": "nonsense",
        "cut.txt": "[Header]\nGSGT Version\t2",
        "nothing.txt": "",
        "plate.csv": "",
        "P9.csv": "[Header],,\nDate,,\n[Data],,\nSample_ID,Sample_Well,Gender\nS1,A1,M",
        "P8.tsv": "A title\nsample id;sex\nS1;M",
        "handover.txt": "The next sample arrives on Monday, ID to follow.",
        "notes.txt": "",
        "P7.vcf.gz.part": "##fileformat=VCFv4.2",
        ".hidden.vcf": "##fileformat=VCFv4.2",
        "sheet.xlsx": "PK",
    }
    for name, content in others.items():
        (tmp_path / name).write_text(content)
    assert [path.name for path in find_sources(tmp_path)] == [
        "arriving.pgen",
        "broken.txt.gz",
        "broken.vcf",
        "cut.txt",
        "nothing.txt",
        "oddly_named.dat",
        "people",
        "plate.bed",
        "plate_FinalReport.txt",
    ]


@pytest.mark.parametrize(
    ("file", "name"),
    [("P1.bed", "P1"), ("P1.2.VCF.gz", "P1.2"), ("J.Doe.txt.zip", "J.Doe"), ("2027.01", "2027.01")],
)
def test_source_name(file, name):
    assert source_name(Path("inbox", file)) == name
