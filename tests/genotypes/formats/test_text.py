import numpy as np
import pytest

from pipeline.errors import InputError
from pipeline.genotypes.read import read_genotypes
from tests.genotypes.people import letters, make_people
from tests.genotypes.writers import WRITERS, download

PERSON = make_people(30).select(np.array([0]))
VENDORS = ("23andme", "ancestry", "myheritage")


def written(kind, folder):
    return download(PERSON, folder, kind) if kind in VENDORS else WRITERS[kind](PERSON, folder)


@pytest.mark.parametrize("kind", [*VENDORS, "report", "matrix"])
@pytest.mark.parametrize("top", [b"sep=,\r\n", b"Export of 2 January, lab 3\n,,,\n"])
def test_a_title_or_a_sep_line_is_passed_over(tmp_path, kind, top):
    path = written(kind, tmp_path)
    path.write_bytes(top + path.read_bytes())
    assert letters(read_genotypes(path)) == letters(PERSON)


@pytest.mark.parametrize("kind", [*VENDORS, "report", "matrix", "vcf", "ped", "eigenstrat"])
def test_lines_may_end_with_cr_alone(tmp_path, kind):
    source = written(kind, tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(b"".join(line + b"\r" for line in path.read_bytes().splitlines()))
    assert letters(read_genotypes(source)) == letters(PERSON)


def test_lines_that_end_with_cr_are_counted(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"rs1\t1\t5\tAG\r" * 9_000 + b"rs2\t1\r" * 500)
    with pytest.raises(InputError, match="line 9001: is not a SNP"):
        read_genotypes(tmp_path / "a.txt")
