"""What a file says about its own calls is honoured, counted and kept."""

import numpy as np
import pandas as pd
import pgenlib
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import ABSENT, MISSING, Genotypes, Masked
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store, write_store
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.panel import open_panel
from tests.genotypes import writers
from tests.genotypes.people import flipped, make_people, swapped

COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")
DEPTH, QUALITY, IMPUTATION = Masked.DEPTH, Masked.QUALITY, Masked.IMPUTATION


def read_rows(folder, rows, *meta):
    ids = [f"S{n}" for n in range(len(rows[0]) - len(COLUMNS))]
    lines = ["##fileformat=VCFv4.5", *meta, (*COLUMNS, *ids), *rows]
    return read_genotypes(writers.save(folder / "a.vcf", lines))


def record(keys, *cells, alt="G", filters=".", info=".", position=5):
    return ("1", position, ".", "A", alt, ".", filters, info, keys, *cells)


@pytest.mark.parametrize(
    ("keys", "cell", "outcome"),
    [
        ("GT", "/0/1", 1),
        ("GT", "|1", 2),
        ("GT:DP", "", MISSING),
        ("GT:DP:GQ", "0/0:0:0", DEPTH),
        ("GT:DP", "0/0:0", DEPTH),
        ("GT:DP:GQ", "./.:0:.", DEPTH),
        ("GT:DP:GQ", "0/1:0:60", 1),
        ("GT:DP", "1/1:1", 2),
        ("GT:DP:GQ", "0/1:30:19", QUALITY),
        ("GT:DP:GQ", "0/1:30:20", 1),
        ("GT:DP:GQ", "0/1", 1),
        ("GT:DP:GQ", "0/1:.:.", 1),
        ("GT:DP:RGQ", "0/0:3:6", QUALITY),
        ("GT:AD:DP:GQ:PL", "0/1:1,1:2:30:30,0,30", DEPTH),
        ("GT:AD:DP:GQ:PL", "0/1:9,9:18:99:300,0,300", 1),
        ("GT:PL", "0/0:0,3,40", QUALITY),
        ("GT:PL", "0/0:40,0,40", QUALITY),
        ("GT:AD", "0/0:1,0", QUALITY),
        ("GT:AD", "0/0:12,0", 0),
        ("GT:LAA:LPL", "0/1:1:5,0,50", QUALITY),
        ("GT:FT", "0/1:LowGQ", Masked.SAMPLE_FILTER),
        ("GT:FT:DP", "0/1:PASS:9", 1),
        ("GT:FT", "0/1:.", 1),
        ("GT:GQ:PL:GP", "0/1:48:85,0,50:5.0e+01,6.9e-05,5.3e+01", 1),
        ("GT:DS:GP", "0|1:0.7:0.3,0.7,0", IMPUTATION),
        ("GT:DS:GP", "0|1:0.95:0.05,0.95,0", 1),
        ("GT:DS:GL", "0|1:1.000:-0.48,-0.48,-0.48", 1),
        ("GT:GL", "0|1:-0.48,-0.48,-0.48", 1),
        ("GT:DS", "0|0:0.1", 0),
        ("GT:DS", "0|0:0.2", IMPUTATION),
        ("GT:DS", "1:0.99", 2),
        ("GT:DP:GP", "1/1:0:0,0.01,0.99", 2),
        ("PL", "90,30,0", 2),
        ("GL", "-inf,0,-4.5", 1),
        ("DS", "2", 2),
        ("PL", ".", DEPTH),
        ("GT:GQ:IGC", "0/1:4:0.6", 1),
        ("GT:DP:AD:GQ:PL:RNC", "./1:35:.,20:.:0,0,0:O.", QUALITY),
        ("GT:HDS", "0|1:0.3,0.99", IMPUTATION),
        ("HDS", "0.01,0.98", 1),
    ],
)
def test_a_call_and_its_evidence(keys, cell, outcome, tmp_path):
    plate = read_rows(tmp_path, [record(keys, cell, cell), record("GT", "0/0", "0/1")])
    masked = Masked.NO if plate.masked is None else plate.masked[0, 1]
    expected = (ABSENT, outcome) if isinstance(outcome, Masked) else (outcome, Masked.NO)
    assert (plate.calls[0, 1], masked) == expected
    assert plate.calls[1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("filters", "info", "cells", "reason"),
    [
        ("q10;s50", ".", ("0/1:1", "0/0:0"), Masked.SITE_FILTER),
        ("LowQual", ".", ("0/1:1", "0/0:0"), Masked.SITE_FILTER),
        ("LowQual", ".", ("0/0:0", "0/0:0"), Masked.NO),
        ("PASS;GENOTYPED", ".", ("0/1:1", "0/0:0"), Masked.NO),
        ("PASS", "AF=0.1;R2=0.05;IMPUTED", ("0/1:1", "0/0:0"), IMPUTATION),
        ("PASS", "DR2=0.1;IMP", ("0/1:1", "0/0:0"), IMPUTATION),
        ("PASS", "INFO=1e-2", ("0/0", "0/0"), IMPUTATION),
        ("PASS", "R2=0.9;ER2=0.1", ("0/1:1", "0/0:0"), Masked.NO),
        ("PASS", "TYPED;R2=0.1", ("0/1:1", "0/0:0"), Masked.NO),
        ("PASS", "R2=0.001", ("0/0:0.001", "0/0:0"), Masked.NO),
    ],
)
def test_a_site_and_its_evidence(filters, info, cells, reason, tmp_path):
    plate = read_rows(tmp_path, [record("GT:DS", *cells, filters=filters, info=info)])
    aligned = align(plate, plate.variants)
    assert (aligned.calls < 0).all() == bool(reason)
    if reason:
        assert aligned.counts[f"masked_{reason.name.lower()}"] == 1
        assert aligned.likelihoods is None


def test_a_gencall_score_in_gq_is_on_its_own_scale(tmp_path):
    meta = '##FORMAT=<ID=GQ,Number=1,Type=Integer,Description="GenCall score">'
    plate = read_rows(tmp_path, [record("GT:GQ", "0/1:2", "0/1:0")], meta)
    assert plate.calls.tolist() == [[1, MISSING]]


def test_phase_within_a_phase_set_is_not_a_chromosomes(tmp_path):
    plate = read_rows(tmp_path, [record("GT:PS", "1|0:5", "1|0:.", "|1|0", "/1|0")])
    assert plate.phase.tolist() == [[-1, 1, 1, -1]]


@pytest.mark.parametrize(
    ("keys", "cell", "alt", "expected"),
    [
        ("PL", "13,10,400", "G", [[3, 0, 255]]),
        ("GL", "-0.3,0,-2", "G", [[3, 0, 20]]),
        ("GP", "0.1,0.8,0.1", "G", [[9, 0, 9]]),
        ("GP", "9,0,12", "G", [[9, 0, 12]]),
        ("DS", "1.5", "G", [[255, 0, 0]]),
        ("GT:PL", "1:7,0", "G", [[7, 255, 0]]),
        ("HDS", "0.5,0.1", "G", [[0, 0, 10]]),
        ("GT:AD:DP:RGQ", "0/0:2:2:6", ".", [[0, 6, 40]]),
        ("PL", "0,1,2,3,4,5", "G,T", [[0, 1, 2], [0, 3, 5]]),
        ("GT:PL", "0/1:9,0,8,50,60,70", "G,<NON_REF>", [[9, 0, 8]]),
    ],
)
def test_likelihoods(keys, cell, alt, expected, tmp_path):
    assert read_rows(tmp_path, [record(keys, cell, alt=alt)]).likelihoods[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("filters", "cell", "kept"),
    [
        ("LowQual", "1/1:1:3:30,3,0", True),
        ("DRAGENSnpHardQUAL;LowDepth", "1/1:1:3:30,3,0", True),
        ("LowQual", "1/1:30:90:250,90,0", False),
        ("LowDepth;PloidyConflict", "1/1:1:3:30,3,0", False),
        (".", "0/0:0:1:0,3,29", False),
    ],
)
def test_a_masked_call_keeps_the_likelihoods_of_real_but_few_reads(filters, cell, kept, tmp_path):
    rows = [record("GT:DP:GQ:PL", cell, filters=filters), record("PL", "0,3,9", position=9)]
    plate = read_rows(tmp_path, rows)
    assert (plate.calls[0, 0], plate.likelihoods[0, 0].any()) == (ABSENT, kept)


def test_numbers_are_parsed_as_python_does(tmp_path):
    rng = np.random.default_rng(0)
    styles = rng.choice(["%.0f", "%.3f", "%.2e", "%g", "%+.1E"], 600)
    texts = np.char.mod(styles, -(10 ** rng.uniform(-3, 1.3, 600))).reshape(200, 3)
    rows = [record("DP:GL", "9:" + ",".join(row), position=n + 1) for n, row in enumerate(texts)]
    exact = -10 * texts.astype(float)
    found = read_rows(tmp_path, rows).likelihoods[:, 0]
    assert abs(found - (exact - exact.min(axis=1, keepdims=True))).max() < 0.501


@pytest.fixture(scope="module")
def shallow(people, tmp_path_factory):
    """Likelihoods alone, from a read or two, on the other strand and partly in the other order."""
    rng = np.random.default_rng(0)
    likelihoods = rng.integers(0, 30, (*people.calls.shape, 3))
    likelihoods -= likelihoods.min(axis=2, keepdims=True)
    turn = rng.random(len(likelihoods)) < 0.5
    written = np.where(turn[:, None, None], likelihoods[..., ::-1], likelihoods)
    rows = [
        (s.contig, s.position, s.id, s.ref, s.alt, *"...", "PL", *map("{},{},{}".format, *own.T))
        for s, own in zip(writers.snps(flipped(swapped(people, turn))), written, strict=True)
    ]
    likelihoods[::10] = 0  # A/T and C/G
    return read_rows(tmp_path_factory.mktemp("shallow"), rows), likelihoods


@pytest.mark.filterwarnings("ignore:.*Zarr")
@pytest.mark.parametrize("through", ["nothing", "store", "sgkit", "vcf", "a file each"])
def test_likelihoods_reach_the_panels_alleles(people, shallow, through, tmp_path):
    plate, expected = shallow
    calls = align(plate, people.variants).calls
    if through in ("store", "sgkit"):
        write_store(plate, path := tmp_path / "a.vcz")
        plate = open_store(path) if through == "store" else as_genotypes(xr.open_zarr(path))
    elif through != "nothing":
        groups = np.split(np.arange(7), 7 if through == "a file each" else 1)
        for number, group in enumerate(groups):
            write_vcf(plate.select(group), tmp_path / f"{number}.vcf")
        plate = read_genotypes(tmp_path)
    aligned = align(plate, people.variants)
    assert_array_equal(aligned.likelihoods, expected)
    assert not aligned.refusals
    assert aligned.counts["masked_quality"] > 1000
    if through in ("store", "sgkit"):
        assert_array_equal(aligned.calls, calls)


def test_another_tools_zarr_is_masked_like_its_vcf():
    axes = ("variants", "samples")
    plate = as_genotypes(
        xr.Dataset(
            {
                "contig_id": ("contigs", ["1"]),
                "variant_contig": ("variants", [0, 0]),
                "variant_position": ("variants", [5, 9]),
                "variant_allele": (("variants", "alleles"), [["A", "G"], ["A", "G"]]),
                "filter_id": ("filters", ["PASS", "q10"]),
                "variant_filter": (("variants", "filters"), [[True, False], [False, True]]),
                "sample_id": ("samples", ["a", "b", "c"]),
                "call_genotype": ((*axes, "ploidy"), [[[0, 1]] * 3] * 2),
                "call_GQ": (axes, [[5, 50, -1]] * 2),
                "call_PL": ((*axes, "genotypes"), [[[5, 0, 9], [50, 0, 60], [-1, -2, -2]]] * 2),
            }
        )
    )
    assert plate.masked.tolist() == [[QUALITY, 0, 0], [Masked.SITE_FILTER] * 3]
    assert plate.likelihoods[0].tolist() == [[5, 0, 9], [50, 0, 60], [0, 0, 0]]


def test_a_pgens_dosages_and_filters(tmp_path):
    path = writers.pgen(make_people(3, "ab"), tmp_path)
    with pgenlib.PgenWriter(bytes(path), 2, 3, False, dosage_present=True) as writer:
        writer.append_dosages_batch(np.array([[0.5, 1.96], [1, 0], [1, 0]]))
    rows = [("#CHROM", "POS", "ID", "REF", "ALT", "FILTER", "INFO")]
    facts = ("PASS", "R2=0.9"), ("q10", "."), (".", "R2=0.1")
    rows += [(1, n + 1, ".", "A", "G", *own) for n, own in enumerate(facts)]
    writers.save(tmp_path / "plate.pvar", rows)
    plate = read_genotypes(path)
    assert plate.calls.tolist() == [[ABSENT, 2], [ABSENT] * 2, [ABSENT] * 2]
    assert plate.masked[:, 0].tolist() == [IMPUTATION, Masked.SITE_FILTER, IMPUTATION]
    assert plate.likelihoods[0, 0].tolist() == [0, 0, 255]


@pytest.mark.parametrize("low", ["0.1499", "0,05", "0", "1E-03"])
@pytest.mark.parametrize(
    "name",
    ["report", "shuffled report", "matrix with scores", "matrix with score columns", "data table"],
)
def test_a_low_gencall_score_is_no_call(name, low, tmp_path):
    people = make_people(20, "ab")
    people.calls[:] = 1
    path = writers.WRITERS[name](people, tmp_path)
    sound = "0.93" if "matrix" in name else "0.8"
    path.write_text(path.read_text().replace(sound, low, 1).replace(sound, "0.15", 1))
    plate = read_genotypes(path)
    assert np.count_nonzero(plate.calls == MISSING) == 1
    assert_array_equal(plate.masked == QUALITY, plate.calls == MISSING)


def test_only_the_wanted_sites_are_parsed(people, tmp_path):
    path, wanted = writers.vcf(people, tmp_path), people.variants[::50]
    path.write_text(path.read_text() + "1\t1\t.\tA\tG\t.\t.\t.\tGT\tnonsense\n")
    binary = writers.bcf(people, tmp_path / "plate.bcf")
    for sites in (wanted.assign(id=""), wanted.assign(position=wanted["position"] + 1)):
        assert_array_equal(read_genotypes(path, sites=sites).calls, people.calls[::50])
        assert_array_equal(read_genotypes(binary, sites=sites).calls, people.calls[::50])


def test_blocks_by_end_or_by_each_samples_length(tmp_path):
    rows = [
        record("GT:LEN", "0/0:30", "0/0:20", alt="<*>"),
        record("GT", "0/0", "./.", alt=".", info="END=60", position=50),
        record("GT", "0/0", "0/0", alt=".", info="END=70", position=70),
        record("GT", "0/1", "0/0", alt="<DEL>", info="END=99", position=80),
    ]
    assert read_rows(tmp_path, rows).variants["end"].tolist() == [24, 60, 0, 0]


def gvcf(person, folder):
    """Each run of reference calls is two adjoining blocks. The first SNP's block has no reads."""
    rows, sites, calls = [], writers.snps(person), person.calls[:, 0]
    for s, call in zip(sites, calls, strict=True):
        if call == 0:
            cell = "0/0:0:0" if not rows or s.Index == 0 else "0/0:30:60"
            for start, end in (s.position - 9, s.position - 5), (s.position - 4, s.position + 3):
                rows.append(
                    (
                        s.contig,
                        start,
                        ".",
                        "N",
                        "<NON_REF>",
                        ".",
                        ".",
                        f"END={end}",
                        "GT:DP:GQ",
                        cell,
                    )
                )
        elif call > 0:
            cell = ("0/1", "1/1")[call - 1]
            rows.append(
                (s.contig, s.position, ".", s.ref, f"{s.alt},<NON_REF>", ".", ".", ".", "GT", cell)
            )
    names = (*COLUMNS, person.samples["sample_id"][0])
    return writers.save(folder / f"{names[-1]}.g.vcf", ["##fileformat=VCFv4.2", names, *rows])


@pytest.fixture
def sequenced(people):
    pair = people.select(np.array([0, 1]))
    pair.calls[0] = 0
    return pair


@pytest.mark.parametrize("through", ["one", "folder", "store", "vcf"])
def test_reference_blocks_are_expanded(sequenced, through, tmp_path):
    paths = [gvcf(sequenced.select(slice(n, n + 1)), tmp_path) for n in range(2)]
    plate = read_genotypes(paths[0] if through == "one" else tmp_path)
    if through == "one":
        assert np.count_nonzero(plate.variants["end"]) == np.count_nonzero(
            sequenced.calls[:, 0] == 0
        )
    elif through == "store":
        write_store(plate, tmp_path / "a.vcz")
        plate = open_store(tmp_path / "a.vcz")
    elif through == "vcf":
        write_vcf(plate.select(slice(1)), tmp_path / "out.vcf")
        plate = read_genotypes(tmp_path / "out.vcf")
    for turn in (False, True):
        panel = swapped(sequenced, np.full(1500, turn))
        aligned = align(plate, panel.variants)
        assert not aligned.refusals
        assert_array_equal(aligned.calls[1:], panel.calls[1:, : len(plate.samples)])
        assert (aligned.calls[0] == MISSING).all()


def test_blocks_are_expanded_on_a_targets_other_build(sequenced, tmp_path):
    plate, positions = (
        read_genotypes(gvcf(sequenced.select(slice(1)), tmp_path)),
        sequenced.variants["position"],
    )
    target = sequenced.variants.assign(position=positions + 500, other_position=positions)
    assert_array_equal(align(plate, target).calls[1:], sequenced.calls[1:, :1])


@pytest.mark.parametrize("build", ["position", "other_position"])
def test_blocks_on_a_reordered_panel_are_expanded_where_the_base_is_known(build, tmp_path):
    known, rng = open_panel(BUILT_IN_PANEL).variants[::100], np.random.default_rng(0)
    sites = known.assign(position=known[build]).drop(columns="other_position")
    unknown = np.arange(len(sites)) % 10 == 0
    sites = sites.assign(id="", position=sites["position"] + unknown).reset_index(drop=True)
    calls = rng.integers(0, 3, (len(sites), 1), np.int8)
    calls[0] = 0
    person = Genotypes(sites, pd.DataFrame({"sample_id": ["S1"], "sex": ""}), calls)
    panel = swapped(person, rng.random(len(sites)) < 0.3)

    aligned = align(read_genotypes(gvcf(person, tmp_path)), panel.variants)

    assert not aligned.refusals
    used = aligned.calls[:, 0] >= 0
    assert_array_equal(aligned.calls[used], panel.calls[used])
    # Nor are the person's variants used where their reference calls could not be.
    assert not used[unknown].any()
    assert used[~unknown].mean() > 0.99


@pytest.mark.parametrize("fault", ["alleles reordered", "another build"])
def test_blocks_are_not_expanded_unless_the_genomes_base_is_known(sequenced, fault, tmp_path):
    plate = read_genotypes(gvcf(sequenced.select(slice(1)), tmp_path))
    target = swapped(sequenced, np.arange(1500) % 20 == 1).variants
    if fault == "another build":
        target = sequenced.variants.assign(position=sequenced.variants["position"] + 1)
    assert "reference blocks" in align(plate, target).refusals["S1"]
