import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import StorageError
from pipeline.genotypes.dataset import ABSENT, Genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.workspace.fingerprints import FINGERPRINTS, find_matches, write_fingerprints
from tests.relatedness.cohorts import children, contaminated, pseudo_haploid, strangers, thinned

SNPS = 20_000
COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def variants():
    rng = np.random.default_rng(1)
    letters = rng.permuted(np.tile(list("ACGT"), (SNPS, 1)), axis=1)
    return pd.DataFrame(
        {
            "id": [f"rs{number}" for number in rng.choice(10**7, SNPS, replace=False)],
            "contig": (1 + np.arange(SNPS) * 22 // SNPS).astype(str),
            "position": np.arange(1, SNPS + 1) * 1000,
            "ref": letters[:, 0],
            "alt": letters[:, 1],
        }
    )


@pytest.fixture(params=["common", "mostly rare"])
def calls(request, rng):
    frequencies = rng.uniform(0.05, 0.5, SNPS)
    if request.param == "mostly rare":
        frequencies[rng.random(SNPS) < 0.9] = 0.002
    return strangers(frequencies, 40, rng)


@pytest.fixture
def common(rng):
    return strangers(rng.uniform(0.05, 0.5, SNPS), 6, rng)


def plate(variants, calls, prefix="S"):
    ids = [f"{prefix}{number}" for number in range(calls.shape[1])]
    samples = pd.DataFrame({"sample_id": ids, "sex": ""}, dtype="str")
    return Genotypes(variants.reset_index(drop=True), samples, calls)


class Lab:
    def __init__(self, root):
        self.root, self.arrays, self.folders = root, root / "arrays", []

    def add(self, genotypes):
        folder = self.root / f"plate{len(self.folders)}"
        folder.mkdir()
        write_fingerprints(genotypes, folder, self.arrays)
        self.folders.append(folder)
        return folder

    def compare(self, ours, theirs):
        return find_matches(self.add(ours), [self.add(theirs)], self.arrays)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def verdicts(matches):
    return matches.pairs.set_index(["sample_id", "other_id"])["same_genome"].to_dict()


def copies(count):
    return {(f"S{number}", f"T{number}"): True for number in range(count)}


def test_duplicates_replicates_and_conflicts(lab, variants, calls, rng):
    again = calls[:, [0, 10, 11]].copy()
    again[rng.random(again.shape) < 0.002] = 1
    matches = lab.compare(plate(variants, again), plate(variants, calls))
    assert verdicts(matches) == {
        ("S0", "S0"): True,
        ("S1", "S1"): False,
        ("S1", "S10"): True,
        ("S2", "S2"): False,
        ("S2", "S11"): True,
    }
    assert set(matches.pairs["other_digest"]) == {"plate1"}
    assert matches.pairs.query("same_genome")["concordance"].between(0.99, 0.9999).all()
    assert matches.unchecked.to_dict() == {"S0": 0, "S1": 0, "S2": 0}


def test_an_assay_is_not_compared_with_itself(lab, variants, common):
    folder = lab.add(plate(variants, common[:, [0, 1, 0]]))
    matches = find_matches(folder, [folder], lab.arrays)
    assert verdicts(matches) == {("S0", "S2"): True, ("S2", "S0"): True}
    assert not matches.unchecked.any()


def test_relatives_are_other_genomes(lab, variants, calls, rng):
    first, second = (children(calls[:, :20], calls[:, 20:], rng) for _ in range(2))
    conflicts = {(f"S{number}", f"S{number}"): False for number in range(20)}
    assert verdicts(lab.compare(plate(variants, first), plate(variants, second))) == conflicts
    assert verdicts(lab.compare(plate(variants, first), plate(variants, calls))) == conflicts


@pytest.mark.parametrize("snps", [320, 600])
def test_siblings_do_not_match_on_few_snps(lab, variants, rng, snps):
    parents = strangers(rng.uniform(0.05, 0.5, snps), 2, rng)
    siblings = children(parents[:, [0] * 500], parents[:, [1] * 500], rng)
    few = variants[:snps]
    assert verdicts(lab.compare(plate(few, siblings), plate(few, siblings, "T"))) == copies(500)


def test_strand_and_the_order_of_alleles_and_snps_do_not_matter(lab, variants, calls, rng):
    other, swapped, flipped = variants.copy(), rng.random(SNPS) < 0.5, rng.random(SNPS) < 0.5
    other.loc[swapped, ["ref", "alt"]] = other.loc[swapped, ["alt", "ref"]].to_numpy()
    other.loc[flipped, ["ref", "alt"]] = other.loc[flipped, ["ref", "alt"]].map(COMPLEMENT.get)
    order = rng.permutation(SNPS)
    recoded = np.where(swapped[:, None], 2 - calls, calls)[order]
    matches = lab.compare(plate(variants, calls), plate(other.iloc[order], recoded, "T"))
    assert verdicts(matches) == copies(40)
    assert (matches.pairs["concordance"] == 1).all()
    assert len(list(lab.arrays.iterdir())) == 1


def test_one_person_whose_homozygous_snps_show_one_letter(lab, variants, calls):
    own = calls[:, 0]
    seen = variants.assign(
        ref=np.where(own == 2, variants["alt"], variants["ref"]),
        alt=np.where(own == 1, variants["alt"], ""),
    )
    matches = lab.compare(plate(seen, own[:, None] % 2), plate(variants, calls, "T"))
    assert verdicts(matches) == copies(1)
    assert matches.pairs["concordance"][0] == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v.assign(id=""),
        lambda v: v.assign(id="GSA-" + v["id"], position=v["position"] + 17),
        lambda v: v.assign(contig="0", position=0),
        lambda v: v.assign(id=v["contig"] + ":" + v["position"].astype(str), position=0),
    ],
    ids=["no names", "another build", "no positions", "positions in names"],
)
def test_arrays_that_share_a_tenth_of_their_snps(lab, variants, common, change):
    ours = plate(variants[::10], common[::10])
    assert verdicts(lab.compare(ours, plate(change(variants), common, "T"))) == copies(6)


def test_probe_names_alone_identify_snps(lab, variants, common):
    probes = variants.assign(id=[f"probe{n}" for n in range(SNPS)], contig="0", position=0)
    ours, theirs = plate(probes[::2], common[::2]), plate(probes, common, "T")
    assert verdicts(lab.compare(ours, theirs)) == copies(6)


@pytest.mark.parametrize(("shared", "checked"), [(0, False), (199, False), (200, True)])
def test_under_200_shared_snps_is_not_checked(lab, variants, common, shared, checked):
    plain = variants.assign(ref="A", alt="G")
    rows = slice(1000 - shared, 2000)
    matches = lab.compare(plate(plain[:1000], common[:1000]), plate(plain[rows], common[rows]))
    assert len(matches.pairs) == 6 * checked
    assert matches.unchecked.tolist() == [0 if checked else 6] * 6


def test_a_folder_of_downloads_from_several_vendors(lab, variants, common):
    """Each vendor has its own rows, and the second and fourth person are one."""
    merged = np.full((SNPS + SNPS // 5, 4), ABSENT, np.int8)
    merged[:SNPS, :3] = common[:, :3]
    merged[:SNPS, 1] = ABSENT
    merged[SNPS:, 1] = common[::5, 3]
    merged[:SNPS, 3] = common[:, 3]
    table = pd.concat([variants, variants[::5].assign(position=lambda v: v["position"] + 1)])
    folder = lab.add(replace(plate(table, merged), merged=True))
    matches = find_matches(folder, [folder, lab.add(plate(variants, common, "T"))], lab.arrays)
    expected = ["S1 S3", "S3 S1", "S0 T0", "S1 T3", "S2 T2", "S3 T3"]
    assert verdicts(matches) == {tuple(pair.split()): True for pair in expected}
    assert list(matches.unchecked.items()) == [(f"S{number}", 0) for number in range(4)]


def test_a_low_call_rate(lab, variants, calls, rng):
    ours = plate(variants, thinned(calls, 0.5, rng))
    assert verdicts(lab.compare(ours, plate(variants, calls, "T"))) == copies(40)


def test_pseudo_haploid_calls(lab, variants, calls, rng):
    family = np.hstack([calls[:, :10], children(calls[:, :10], calls[:, 10:20], rng)])
    haploid = pseudo_haploid(calls[:, :10], rng)
    matches = lab.compare(plate(variants, haploid), plate(variants, family, "T"))
    assert verdicts(matches) == copies(10)
    assert (matches.pairs["concordance"] == 1).all()

    swapped = lab.compare(plate(variants, haploid[:, :1]), plate(variants, calls[:, 1:2]))
    assert verdicts(swapped) == {("S0", "S0"): False}

    twice = lab.compare(plate(variants, haploid), plate(variants, haploid, "T"))
    assert verdicts(twice) == copies(10)
    assert not twice.unchecked.any()


def test_spoiled_wells_match_nobody_and_contradict_nobody(lab, variants, calls, rng):
    def spoil():
        noise = rng.integers(0, 3, (SNPS, 3), dtype=np.int8)
        wells = [
            np.full((SNPS, 3), [-1, 0, 1], np.int8),
            thinned(noise, np.array([0.02, 0.4, 1]), rng),
        ]
        return np.hstack(wells)

    spoiled = plate(variants, spoil())
    for others in calls, pseudo_haploid(calls, rng), spoil():
        assert verdicts(lab.compare(spoiled, plate(variants, others))) == {}
    assert lab.compare(spoiled, plate(variants, calls)).unchecked["S0"] == 40
    assert not lab.compare(plate(variants, calls), spoiled.select(slice(5))).unchecked.any()


@pytest.mark.parametrize("share", [0.1, 0.3, 0.6, 1])
def test_a_mixture_is_no_conflict_and_matches_no_stranger(lab, variants, calls, rng, share):
    mixed = plate(variants, contaminated(calls[:, :10], calls[:, 30:], share, rng))
    for others in calls[:, :30], pseudo_haploid(calls[:, :30], rng):
        pairs = lab.compare(mixed, plate(variants, others)).pairs
        assert pairs["same_genome"].all()
        assert (pairs["sample_id"] == pairs["other_id"]).all()


def test_a_plate_of_nobody_or_of_no_usable_snps(lab, variants, common):
    full, nobody = plate(variants, common), plate(variants, common[:, :0])
    assert lab.compare(nobody, full).unchecked.empty
    assert lab.compare(full, nobody).pairs.empty
    assert lab.compare(plate(variants.assign(contig="X"), common), full).unchecked.eq(6).all()


def test_the_shared_folder_says_nothing_of_the_people(tmp_path, variants, common):
    def shared(name, genotypes):
        (tmp_path / name).mkdir()
        lab = Lab(tmp_path / name)
        lab.add(genotypes)
        return {path.name: path.read_bytes() for path in lab.arrays.glob("*")}

    assert shared("a", plate(variants, common[:, :1])) == shared(
        "b", plate(variants, common[:, 1:])
    )
    carried = common[:, :2].any(axis=1)
    assert shared("c", plate(variants[carried], common[carried, :2])) == {}


def test_a_full_plate_of_common_snps_shares_its_list(lab, variants, rng):
    calls = strangers(np.full(3000, 0.3), 96, rng)
    calls[0] = np.arange(96) == 0
    lab.add(plate(variants[:3000], calls))
    assert len(list(lab.arrays.iterdir())) == 1


def test_a_file_that_omits_reference_calls_is_not_checked(lab, variants, common):
    ours = plate(variants, np.where(common == 0, ABSENT, common))
    ours = replace(ours, samples=ours.samples.assign(from_vcf=True))
    matches = lab.compare(ours, plate(variants, common))
    assert matches.pairs.empty
    assert matches.unchecked.eq(6).all()


def test_a_file_of_variant_sites_is_still_recognised(lab, variants, common):
    carried = common[:, :2].any(axis=1)
    ours = plate(variants[carried], common[carried, :2])
    assert verdicts(lab.compare(ours, plate(variants, common, "T"))) == copies(2)


def test_workers_may_write_one_array_at_once(lab, variants, common):
    folders = [lab.root / str(number) for number in range(8)]
    for folder in folders:
        folder.mkdir()
    with ThreadPoolExecutor(4) as pool:
        genotypes = plate(variants, common)
        list(pool.map(lambda folder: write_fingerprints(genotypes, folder, lab.arrays), folders))
    assert len(list(lab.arrays.iterdir())) == 1
    assert len(find_matches(folders[0], folders, lab.arrays).pairs) == 7 * 6


@pytest.mark.parametrize("which", ["plate", "array"])
def test_damage_is_an_error_that_names_the_file(lab, variants, common, which):
    folder = lab.add(plate(variants, common))
    path = folder / FINGERPRINTS if which == "plate" else next(lab.arrays.iterdir())
    whole = path.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in (0, 5, 9, 13, 40, 900)]
    for content in b"", whole[:10], whole[:-8], whole + b"\0", *flipped:
        path.write_bytes(content)
        with pytest.raises(StorageError, match=f"{path.name}.*damaged"):
            find_matches(folder, [folder], lab.arrays)
    path.unlink()
    with pytest.raises(StorageError, match=path.name):
        find_matches(folder, [folder], lab.arrays)


def test_a_newer_format_is_refused(lab, variants, common):
    path = lab.add(plate(variants, common)) / FINGERPRINTS
    rest = struct.pack("<I", 2) + path.read_bytes()[12:]
    path.write_bytes(b"FPRT" + struct.pack("<I", zlib.crc32(rest)) + rest)
    with pytest.raises(StorageError, match="newer release"):
        find_matches(path.parent, [], lab.arrays)


def test_real_duplicates_among_trios(lab, data):
    folder = lab.add(read_genotypes(data / "families/hapmap2_trios.bed"))
    table = pd.read_csv(data / "families/hapmap2_trios_samples.tsv", sep="\t").dropna()
    expected = set(zip(table["sample_id"], table["duplicate_of"], strict=True))
    found = verdicts(find_matches(folder, [folder], lab.arrays))
    assert found == dict.fromkeys(expected | {pair[::-1] for pair in expected}, True)
    assert len(found) == 20


def test_real_people_typed_twice_on_different_builds(lab, data):
    old, new = (
        read_genotypes(data / f"builds/{name}.bed")
        for name in ("hapmap3_ncbi36", "1kg_phase1_grch37")
    )
    both = set(old.samples["sample_id"]) & set(new.samples["sample_id"])
    matches = lab.compare(old, new)
    assert verdicts(matches) == {(name, name): True for name in both}
    assert not matches.unchecked.any()
