"""Admission, merging and publication, without refinement."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from cli.main import app
from pipeline.ancestry.frequencies import count_alleles
from pipeline.errors import InputError, StorageError, UsageError
from pipeline.files import faults
from pipeline.genotypes.packed import unpack
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import write_store
from pipeline.painting.haplotypes import unpack_haplotypes
from pipeline.panel.panel import open_panel
from pipeline.panel.record import read_record
from pipeline.panel.settings import PanelSettings, PanelThresholds
from pipeline.settings import load_settings
from pipeline.simulation.world import simulate_world
from tests.panels import build, source, write_calls

CONF = Path(__file__).parents[2] / "conf"
IDS = ["001", "1", "NA", "null", "1E5", "Zoë", "a/b", "=1+1"]
LABELS = pd.DataFrame({"sample_id": IDS, "region": ["NO", "010"] * 4})
VARIANTS = simulate_world(3000, sex_chromosomes=False).variants
CALLS = np.random.default_rng(0).integers(-1, 3, (3000, 8), np.int8)
CALLS[:, :2] = CALLS[:, :2].clip(0)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    entry = source(folder, "one", VARIANTS, CALLS, LABELS)
    return folder / "panel", entry, build(folder / "panel", entry, refine=False)


def test_the_panel_holds_what_was_given(built):
    path, _, summary = built
    panel = open_panel(path)
    assert (summary.snps, summary.references, summary.regions) == (3000, 8, 2)
    assert panel.samples[["sample_id", "region"]].equals(LABELS)
    assert read_record(path).samples[["sample_id", "region"]].equals(LABELS)
    assert panel.continents == ["010", "NO"]
    pd.testing.assert_frame_equal(panel.variants, VARIANTS)
    assert (unpack(panel.bits, 3000) == CALLS).all()
    expected = count_alleles(CALLS, panel.sample_region, 2)
    assert (panel.counts.alternate == expected.alternate).all()
    assert (expected.called == xr.open_zarr(path / "panel.zarr")["count_called"].T).all()


def test_it_is_sealed_private_and_alone(built):
    path = built[0]
    assert not faults(path)
    assert not any(file.stat().st_mode & 0o077 for file in (path, *path.rglob("*")))
    assert not list(path.parent.glob(".*"))


def test_it_is_never_changed_in_place(built):
    path, entry, summary = built
    before = {file: file.stat().st_mtime_ns for file in path.rglob("*")}
    assert build(path, entry, refine=False) == summary
    for change in ({"version": "2"}, {"drop": ["NA"]}):
        with pytest.raises(UsageError, match="never changed"):
            build(path, entry, refine=False, **change)
    with pytest.raises(UsageError, match="is not a panel"):
        build(path.parent, entry, refine=False)
    assert before == {file: file.stat().st_mtime_ns for file in path.rglob("*")}


@pytest.mark.parametrize(
    "name",
    [
        "references.zarr/call_bits/0.0.0",
        "references.zarr/.zmetadata",
        "panel.zarr/.zmetadata",
        "panel.json",
    ],
)
@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[1:])]
)
def test_damage_is_noticed(built, tmp_path, name, harm):
    harm(shutil.copytree(built[0], tmp_path / "copy") / name)
    with pytest.raises(StorageError, match="restore"):
        _ = open_panel(tmp_path / "copy").bits


def test_a_newer_format_and_a_missing_panel_are_refused(tmp_path):
    with pytest.raises(UsageError, match="no panel here"):
        open_panel(tmp_path)
    (tmp_path / "panel.json").write_text('{"format_version": 3}')
    with pytest.raises(StorageError, match="upgrade"):
        open_panel(tmp_path)


def test_sources_merge_by_letter_and_count_each_person_once(built, tmp_path):
    letters = VARIANTS["ref"] + VARIANTS["alt"]
    shared = ~letters.isin(["AT", "TA", "CG", "GC"]).to_numpy() & (VARIANTS.index >= 500)
    other_strand = str.maketrans("ACGT", "TGCA")
    turned = VARIANTS.assign(
        ref=VARIANTS["alt"].str.translate(other_strand),
        alt=VARIANTS["ref"].str.translate(other_strand),
    )
    calls = np.column_stack([CALLS[:, 0], CALLS[::-1, 1], CALLS[:, 2]])
    labels = LABELS[:3].assign(consent=["yes", "yes", "no"])
    second = source(tmp_path, "two", turned[500:], np.where(calls < 0, -1, 2 - calls)[500:], labels)
    (tmp_path / "array.txt").write_text("\n".join(VARIANTS["id"][:2900]))
    shared[2900:] = False

    build(tmp_path / "p", built[1], second, refine=False, keep=["NA"], snps=tmp_path / "array.txt")
    panel, samples = open_panel(tmp_path / "p"), read_record(tmp_path / "p").samples
    removed = samples[samples["status"] == "removed"].set_index("sample_id")["reasons"]
    assert removed.to_dict() == {"NA": "no_consent", "NA@2": "no_consent", "001@2": "duplicate"}
    assert panel.variants["id"].tolist() == VARIANTS["id"][shared].tolist()
    assert panel.samples["sample_id"].iloc[-1] == "1@2"
    assert (unpack(panel.bits, shared.sum())[:, -1] == calls[shared, 1]).all()


def test_what_cannot_make_a_panel_gets_a_message_and_leaves_nothing(built, tmp_path):
    entry, output = built[1], tmp_path / "panels/world"
    small = source(tmp_path, "small", VARIANTS[:700], CALLS[:700], LABELS)
    with pytest.raises(InputError, match=r"small.bed: shares \d+ usable SNPs with .*one.bed"):
        build(output, entry, small, refine=False)
    with pytest.raises(UsageError, match=r"region NO has 1 usable sample \(removed: 3 as dropped"):
        build(output, entry, drop=["001", "NA", "1E5"])
    with pytest.raises(UsageError, match="keep lists '01', who is not a candidate"):
        build(output, entry, keep=["01"])
    (tmp_path / "small.csv").write_text("sample_id\n001\n")
    with pytest.raises(UsageError, match="no column named region"):
        build(output, entry | {"samples": str(tmp_path / "small.csv")})
    assert {file.stem for file in tmp_path.iterdir()} == {"small"}


def test_the_example_builds_from_the_command_line(tmp_path):
    for file in CONF.glob("panel*"):
        shutil.copy(file, tmp_path)
    assert load_settings(tmp_path / "panel.yaml", PanelSettings).qc == PanelThresholds()
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.uniform(0.1, 0.9, (3000, 1)), (3000, 9)).astype(np.int8)
    write_calls(tmp_path / "references", VARIANTS, calls, [f"R00{n}" for n in range(1, 10)])

    result = CliRunner().invoke(app, ["panel", "build", str(tmp_path / "panel.yaml"), "--json"])
    printed = json.loads(result.stdout)
    assert (printed["version"], printed["references"]) == ("2027.1", 6)
    assert "Ireland (2)" in result.stderr
    samples = read_record(Path(printed["path"])).samples.set_index("sample_id")
    assert samples["reasons"][["R003", "R004"]].tolist() == ["no_consent", "pedigree"]
    assert samples["latitude"]["R002"] == pytest.approx(53.8, abs=0.01)
    assert np.isnan(samples["latitude"]["R003"])
    shown = CliRunner().invoke(app, ["panel", "show", printed["path"]]).stdout
    assert "6 references in 3 regions" in shown
    assert "Ireland has only 2 references" in shown


def test_a_phased_source_keeps_its_phase_beside_an_unphased_one(data, tmp_path, lean_builds):
    whole = read_genotypes(data / "painting/1kg_chr22/phased.bcf").select(slice(60))
    people = whole.at(np.arange(1500))
    labels = people.samples[["sample_id"]].assign(region=["A", "B"] * 30)
    labels[:40].to_csv(tmp_path / "phased.csv", index=False)
    write_store(people.select(slice(40)), tmp_path / "phased.zarr")
    phased = {"genotypes": tmp_path / "phased.zarr", "samples": tmp_path / "phased.csv"}
    unphased = source(tmp_path, "unphased", people.variants, people.calls[:, 40:], labels[40:])
    summary = build(tmp_path / "panel", phased, unphased, qc={"min_shared_snps": 100})

    panel = open_panel(tmp_path / "panel")
    rows = np.flatnonzero(people.variants["position"].isin(panel.variants["position"]))
    truth = people.named(panel.samples["sample_id"]).at(rows)
    alleles = unpack_haplotypes(panel.haplotypes, len(panel.variants))
    given = panel.samples["sample_id"].isin(labels["sample_id"][:40]).to_numpy()
    assert (alleles[:, 0::2] + alleles[:, 1::2] == truth.calls).all()
    assert (alleles[:, 0::2] == truth.phase)[:, given].all()
    switches = [
        np.diff((alleles[:, 2 * person] ^ truth.phase[:, person])[truth.calls[:, person] == 1])
        for person in np.flatnonzero(~given)
    ]
    assert np.concatenate(switches).astype(bool).mean() < 0.35
    assert (summary.build, summary.genetic_map) == ("GRCh37", "HapMap II on GRCh37")
    assert len(panel.thinning.usual) < 0.8 * len(panel.variants)
    assert (
        unpack(panel.thinned_bits, len(panel.thinning.usual)) == truth.calls[panel.thinning.usual]
    ).all()
    with pytest.raises(InputError, match="on GRCh37, not GRCh38"):
        build(tmp_path / "other", unphased, build="hg38")


def test_a_named_map_must_cover_every_chromosome(built, tmp_path, lean_builds):
    def write_maps(chromosomes):
        for name in chromosomes:
            (tmp_path / f"chr{name}.map").write_text(f"{name} . 0 1\n{name} . 600 300000001\n")
        return {"refine": False, "genetic_map": tmp_path / "chr*.map"}

    with pytest.raises(InputError, match="has no chromosome 22"):
        build(tmp_path / "panel", built[1], **write_maps(range(1, 22)))
    build(tmp_path / "panel", built[1], **write_maps([22]))
    expected = (VARIANTS["position"].to_numpy() - 1) * 2e-6
    assert open_panel(tmp_path / "panel").centimorgans == pytest.approx(expected)
