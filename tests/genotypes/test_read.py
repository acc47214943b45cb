"""The same people, however they were written, come out the same."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import ABSENT
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import source_files
from pipeline.genotypes.store import open_store, write_store
from tests.genotypes import writers
from tests.genotypes.people import (
    at_rows,
    edited,
    flipped,
    letters,
    make_people,
    swapped,
    without_ambiguous,
)
from tests.genotypes.writers import WRITERS, compress

every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
FEW = make_people(40)


def aligned(source, people):
    plate = read_genotypes(source)
    ids = plate.samples["sample_id"].tolist()
    assert sorted(ids) == sorted(people.samples["sample_id"])
    order = np.array([ids.index(name) for name in people.samples["sample_id"]])
    return align(plate.select(order), people.variants).calls


@every_format
@pytest.mark.usefixtures("small_blocks")
def test_every_format_in_any_order_of_snps_and_alleles(people, write, tmp_path):
    rng = np.random.default_rng(1)
    plate = at_rows(swapped(people, rng.random(1500) < 0.5), rng.permutation(1500))
    assert_array_equal(aligned(write(plate, tmp_path), people), people.calls)


@every_format
def test_every_format_on_mixed_strands(write, tmp_path):
    plate = flipped(FEW, np.arange(40) % 3 == 0)
    assert_array_equal(aligned(write(plate, tmp_path), FEW), without_ambiguous(FEW))


@pytest.mark.parametrize("method", ["gz", "zip", "bz2", "xz", "zst"])
@pytest.mark.parametrize("name", ["bed", "ped", "pgen", "vcf", "packed eigenstrat", "report"])
def test_compressed(name, method, tmp_path):
    main = WRITERS[name](FEW, tmp_path)
    packed = {file: compress(file, method) for file in source_files(main)}
    assert letters(read_genotypes(packed[main])) == letters(FEW)


@pytest.mark.parametrize("name", ["vcf", "report", "matrix"])
def test_content_counts_and_the_name_does_not(name, tmp_path):
    disguised = compress(WRITERS[name](FEW, tmp_path), "gz").rename(tmp_path / "plate.dat")
    assert letters(read_genotypes(disguised)) == letters(FEW)


@pytest.mark.parametrize(
    "name", ["bed", "ped", "vcf", "eigenstrat", "report", "matrix", "downloads"]
)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
        lambda text: text.rstrip(),
        lambda text: text + b"\n\n",
    ],
    ids=["Windows", "no last line end", "blank lines"],
)
def test_as_editors_save_them(name, resave, tmp_path):
    source = WRITERS[name](FEW, tmp_path)
    for file in source_files(source):
        if file.suffix != ".bed":
            file.write_bytes(resave(file.read_bytes()))
    assert letters(read_genotypes(source)) == letters(FEW)


@pytest.mark.parametrize("name", ["bed", "split report", "downloads"])
def test_a_zip_of_several_files_is_a_folder(name, tmp_path):
    (tmp_path / "files").mkdir()
    WRITERS[name](FEW, tmp_path / "files")
    shutil.make_archive(tmp_path / "plate", "zip", tmp_path, "files")
    assert letters(read_genotypes(tmp_path / "plate.zip")) == letters(FEW)


def test_a_zip_writes_nothing_outside_its_folder_and_names_itself_in_errors(tmp_path):
    with zipfile.ZipFile(tmp_path / "plate.zip", "w") as archive:
        archive.writestr(str(tmp_path / "a.vcf"), "nonsense")
        archive.writestr("b.vcf", "nonsense")
    with pytest.raises(InputError, match=r"plate\.zip/b\.vcf: is not a recognised"):
        read_genotypes(tmp_path / "plate.zip")
    assert not (tmp_path / "a.vcf").exists()


@every_format
def test_ids_are_kept_as_typed(write, tmp_path):
    ids = ["001", "1", "NA", "null", "1E5", "Zoë", "=1+1"] + ["a/b"] * (write != writers.downloads)
    people = make_people(30, ids)
    assert_array_equal(aligned(write(people, tmp_path), people), without_ambiguous(people))


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "downloads"])
@pytest.mark.parametrize(
    "ids", [("a", "twin", "b", "twin"), ("twin", "twin", "a"), ("twin", "twin")]
)
def test_one_id_twice_is_refused_by_name(name, ids, tmp_path):
    with pytest.raises(InputError, match="sample 'twin'"):
        read_genotypes(WRITERS[name](make_people(30, ids), tmp_path))


def test_one_id_in_two_families_gains_the_family(tmp_path):
    source = writers.bed(make_people(30, "abc"), tmp_path)
    writers.save(tmp_path / "plate.fam", ["F1 1 0 0 1 -9", "F2 1 0 0 2 -9", "F2 2 0 0 0 -9"])
    samples = read_genotypes(source).samples
    assert samples.values.tolist() == [["F1_1", "male"], ["F2_1", "female"], ["2", ""]]


@every_format
def test_an_empty_well_is_a_sample_without_calls(write, tmp_path):
    people = replace(FEW, calls=np.where(np.arange(7) == 0, np.int8(-1), FEW.calls))
    assert_array_equal(aligned(write(people, tmp_path), people), without_ambiguous(people))


@pytest.mark.parametrize("name", ["bed", "ped", "pgen", "eigenstrat", "report", "downloads"])
def test_contigs_are_normalised_and_the_unusable_counted(name, tmp_path):
    typed = ["chr1", "01", "chrM", "XY", "0", "chrUn_gl000220", "23", "24", "25", "26", "x"]
    plate = read_genotypes(WRITERS[name](edited(make_people(11), contig=typed), tmp_path))
    assert plate.variants["contig"].tolist() == "1 1 MT XY 0 0 X Y XY MT X".split()  # noqa: SIM905
    assert align(plate, FEW.variants).counts["unplaced"] == 2


@pytest.mark.parametrize("name", ["bed", "ped", "vcf", "report", "shuffled report", "downloads"])
def test_repeated_probes_give_one_call_if_they_agree(name, tmp_path):
    plate = at_rows(FEW, [*range(40), 1])
    plate.calls[1], plate.calls[40] = [0, 1, 2, -1, 0, 2, 0], [0, 1, -1, 1, 1, 0, 0]
    assert aligned(WRITERS[name](plate, tmp_path), FEW)[1].tolist() == [0, 1, 2, 1, -1, -1, 0]


@pytest.mark.parametrize("name", ["bed", "pgen", "packed eigenstrat", "transposed eigenstrat"])
def test_binary_calls_stay_on_disk_and_slice_like_an_array(name, tmp_path):
    people = make_people(50, [f"S{number}" for number in range(203)])
    plate = read_genotypes(WRITERS[name](people, tmp_path))
    assert not isinstance(plate.calls, np.ndarray)
    for key in [
        np.s_[3:47, 97:192],
        np.s_[::7, 201:],
        np.s_[40:2:-3, 9::-2],
        np.s_[5:5, :],
        np.s_[:, :0],
    ]:
        assert_array_equal(plate.calls[key], people.calls[key])
    chosen = np.array([200, 3, 3, 77])
    assert_array_equal(
        plate.select(chosen).select(slice(1, 4)).load().calls, people.calls[:, chosen[1:]]
    )


@pytest.mark.parametrize("write", [writers.vcf, writers.bed])
def test_a_file_per_chromosome(people, write, tmp_path):
    """The second lists its people in another order, and the third lacks one."""
    for number, who in ((1, range(7)), (2, range(6, -1, -1)), (10, range(6))):
        rows = np.flatnonzero(people.variants["contig"] == str(number))
        (tmp_path / f"chr{number}").mkdir()
        write(at_rows(people, rows).select(np.array(who)), tmp_path / f"chr{number}")
    plate = read_genotypes(tmp_path / "chr*" / "plate.*")
    expected = at_rows(people, np.flatnonzero(people.variants["contig"].isin(["1", "2", "10"])))
    expected.calls[expected.variants["contig"] == "10", 6] = ABSENT
    assert plate.variants.equals(expected.variants)
    assert_array_equal(plate.load().calls, expected.calls)
    assert_array_equal(plate.calls[60:150, 2:], expected.calls[60:150, 2:])
    assert not plate.merged


def test_each_download_keeps_its_own_probes_strand_and_build(people, tmp_path):
    one = [people.select(np.array([person])) for person in range(5)]
    some = np.arange(1500) % 7 != 3
    moved = np.roll(people.variants["position"], 1)
    folder = tmp_path / "plate"
    compress(writers.download(one[0], folder, "ancestry"), "zip")
    writers.download(flipped(one[1]), folder)
    writers.download(at_rows(one[2], np.flatnonzero(some)), folder, "myheritage")
    writers.download(
        edited(one[3], position=moved, id=people.variants["id"].where(some, "")), folder
    )
    stranger = replace(one[4], samples=one[4].samples.assign(sample_id="SAMPLE"))
    writers.vcf(edited(stranger, id=""), folder, "S5.vcf")
    writers.save(folder / "README.txt", ["Five people."])
    writers.save(folder / "people.csv", ["sample_id,sex", "S1,male"])

    write_store(read_genotypes(folder), tmp_path / "store")
    plate = open_store(tmp_path / "store").load()

    expected = people.calls[:, :5].copy()
    expected[:, 1] = without_ambiguous(people)[:, 1]
    expected[~some, 2:4] = -1
    assert plate.from_downloads
    assert plate.samples["sample_id"].tolist() == ["S1", "S2", "S3", "S4", "S5"]
    assert (plate.calls != ABSENT).sum(axis=0).tolist() == [1500, 1500, some.sum(), 1500, 1500]
    result = align(plate, people.variants)
    assert_array_equal(result.calls, expected)
    assert not result.refusals


def test_a_folder_of_vcfs_that_all_use_one_name_is_named_by_file(tmp_path):
    for person, name in enumerate(("ann", "bob")):
        alone = FEW.select(np.array([person]))
        writers.vcf(
            replace(alone, samples=alone.samples.assign(sample_id="SAMPLE")),
            tmp_path,
            f"{name}.vcf",
        )
    plate = read_genotypes(tmp_path)
    assert plate.samples["sample_id"].tolist() == ["ann", "bob"]
    assert letters(plate) == letters(FEW.select(slice(2)))


def test_a_split_report_is_a_physical_plate(tmp_path):
    writers.split_report(FEW, tmp_path)
    assert not read_genotypes(tmp_path).from_downloads


def test_two_downloads_of_one_name_are_refused(tmp_path):
    for vendor in ("23andme", "myheritage"):
        writers.download(FEW.select(slice(1)), tmp_path, vendor)
    with pytest.raises(InputError, match=r"S1\.txt: sample 'S1' is also in S1\.csv"):
        read_genotypes(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Dear lab,\n", "is not a recognised"),
        (b"Name,Strand,Code\nrs1,+,AG\nrs2,+,CC\n", "is not a recognised"),
        (b"\x1f\x8b\x08", "is truncated"),
    ],
)
def test_a_bad_file_fails_by_name_alone_or_among_downloads(content, cause, tmp_path):
    writers.downloads(FEW, tmp_path)
    (tmp_path / "bad.txt").write_bytes(content)
    for source in (tmp_path, tmp_path / "bad.txt"):
        with pytest.raises(InputError, match=rf"bad\.txt: {cause}"):
            read_genotypes(source)
