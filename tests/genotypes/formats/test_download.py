import numpy as np
import pytest

from pipeline.errors import InputError
from pipeline.genotypes.formats.download import read_downloads
from pipeline.genotypes.formats.reader import Options
from pipeline.genotypes.read import read_genotypes
from tests.genotypes.people import letters, make_people
from tests.genotypes.writers import download, save

EIGHT_CALLS = """
    23andme.txt 23andme_allele.txt 23andme_win.txt 23mofang.txt DNALand.txt ancestry.txt
    ancestry_multi_sep.txt codigo46.txt ftdna.csv ftdna_famfinder.csv generic.csv generic.tsv
    generic_extra_column.tsv generic_header_comment.tsv generic_multi_rsid.tsv
    generic_no_header.tsv generic_non_standard_columns.tsv genesforgood.txt livingdna.csv
    mapmygenome.txt mapmygenome_alt_header.txt mapmygenome_new_format.txt myheritage.csv
    myheritage_extra_quotes.csv plink.txt sano_dtc.txt sano_dtc_no_comments.txt selfdecode.txt
    tellmeGen.txt
"""


@pytest.mark.parametrize("name", EIGHT_CALLS.split())
def test_vendors(data, name):
    person = read_genotypes(data / "formats" / "consumer_snps" / name)
    assert " ".join(call for (call,) in letters(person)[:8]) == "AA CC GG TT -- CG CT AT"


@pytest.mark.parametrize(
    ("name", "contigs", "calls"),
    [
        ("ancestry_mt.txt", "MT MT MT", "AA -- CG"),
        ("chromosomes.csv", "1 2 3 5 MT XY", "AA CC GG TT AA AA"),
        ("GRCh37.csv", "1 1 1 3", "AA -- DI CT"),
        ("GRCh38.csv", "1 1 1 3", "AA DI -- CT"),
        ("NCBI36.csv", "1 1 1 3", "AA -- DI AG"),
        ("GRCh37_PAR.csv", "XY XY XY XY", "AA AA AA AA"),
        ("duplicate_rsids.csv", "1 1 1", "AA CC GG"),
        ("sano.txt", "1 1 1 1 1 1 1 1", "AA CC GG TT -- CG AG AT"),
    ],
)
def test_haploid_calls_indels_and_contigs(data, name, contigs, calls):
    person = read_genotypes(data / "formats" / "consumer_snps" / name)
    assert " ".join(person.variants["contig"]) == contigs
    assert " ".join(call for (call,) in letters(person)) == calls


@pytest.mark.parametrize("name", ["circledna.txt", "discrepant_snps.csv", "empty.txt"])
def test_what_is_no_download_of_every_call_is_refused(data, name):
    with pytest.raises(InputError, match=name):
        read_genotypes(data / "formats" / "consumer_snps" / name)


def test_column_names_repeated_above_x(tmp_path):
    names = "RSID,CHROMOSOME,POSITION,RESULT"
    path = save(tmp_path / "a.csv", [names, "rs1,1,5,AG", names, "rs2,X,7,T"])
    assert letters(read_genotypes(path)) == [["AG"], ["TT"]]


def test_a_cut_within_the_last_call_is_no_haploid_call(tmp_path):
    (tmp_path / "a.txt").write_text("rs1\t1\t5\tAG\nrs2\t1\t7\tC")
    with pytest.raises(InputError, match="line 2: ends within a call"):
        read_genotypes(tmp_path / "a.txt")


def test_spaces_round_cells(tmp_path):
    path = save(tmp_path / "a.csv", ["rsid, chromosome, position, result", "rs1, 1, 5, AG "])
    assert letters(read_genotypes(path)) == [["AG"]]


@pytest.mark.parametrize("vendor", ["23andme", "ancestry", "myheritage"])
def test_a_download_reads_the_same_after_another_of_its_array(vendor, tmp_path):
    first, second = (download(make_people(12).select([n]), tmp_path, vendor) for n in (0, 1))
    sound, rng = second.read_bytes(), np.random.default_rng(0)

    def outcome(*paths):
        try:
            *_, person = read_downloads([(path,) for path in paths], Options())
        except InputError as error:
            return str(error)
        return person.variants.to_numpy().tolist(), person.calls.tolist(), person.skipped

    second.write_bytes(sound.replace(b"\nrs1070", b"\n\rrs1070"))
    assert outcome(first, second) == outcome(second)
    # Each byte of the last lines is dropped, or another is put in its place or before it.
    for at in range(len(sound) - 30, len(sound) + 1):
        byte = bytes([rng.choice(list(b"AG-0N1?\t ,\r\n"))])
        second.write_bytes(sound[:at] + byte * (at % 3 > 0) + sound[at + (at % 3 < 2) :])
        assert outcome(first, second) == outcome(second)


def test_calls_in_lower_case(tmp_path):
    path = save(tmp_path / "a.csv", ["rsid,chromosome,position,result", "rs1,1,5,ag", "rs2,x,7,t"])
    assert letters(read_genotypes(path)) == [["AG"], ["TT"]]
