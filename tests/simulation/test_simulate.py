import inspect

import numpy as np
import pandas as pd
import pytest
import typer
import yaml
from typer.testing import CliRunner

from cli import simulate as command
from pipeline.ancestry.estimate import point_fit
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import prepare_reference
from pipeline.errors import UsageError
from pipeline.genotypes.align import align, overlap_floor
from pipeline.genotypes.genetic_map import centimorgans
from pipeline.genotypes.read import read_genotypes
from pipeline.qc.metrics import array_metrics
from pipeline.qc.panel_fit import fit_metrics
from pipeline.qc.plates import check_plate
from pipeline.qc.samples import sample_reasons
from pipeline.qc.thresholds import Thresholds
from pipeline.simulation.scenario import Scenario, simulate

pytestmark = pytest.mark.slow

TINY = {"snps": 1000, "regions": 2, "references": 10, "plates": 2, "plate_size": 4, "ancient": 1}


def read(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("lab"), Scenario()).batch.parent


@pytest.fixture(scope="module")
def checked(lab):
    """Each plate's samples, reasons, verdict and fitted ancestry, by way of the settings files."""
    (source,) = yaml.safe_load((lab / "panel.yaml").read_text())["sources"]
    panel = read_genotypes(lab / source["genotypes"])
    region, names = pd.factorize(read(lab / source["samples"])["region"])
    counts = count_alleles(panel.calls[:, :], region, len(names))
    reference = prepare_reference(counts, panel.variants, np.arange(len(names)))
    plates, limits = {}, Thresholds()
    for plate in yaml.safe_load((lab / "batch.yaml").read_text())["plates"]:
        genotypes = read_genotypes(lab / plate["genotypes"])
        calls, metrics = align(genotypes, panel.variants).calls, array_metrics(genotypes, limits)
        shares = point_fit(calls, reference)
        fit = fit_metrics(calls, reference.frequencies, shares, metrics["pseudo_haploid"])
        table = read(lab / plate["samples"]).rename(columns={"sex": "reported_sex"})
        samples = pd.concat([table, metrics, fit], axis=1).set_index("sample_id")
        reasons = sample_reasons(samples, limits, overlap_floor(len(calls)))
        verdict = check_plate(samples, reasons, limits)
        plates[plate["name"]] = (
            samples,
            reasons,
            verdict,
            pd.DataFrame(shares, samples.index, names),
        )
    return plates


@pytest.mark.parametrize("plate", ["P001", "P002"])
def test_qc_finds_the_planted_faults_and_nothing_else(lab, checked, plate):
    codes = {"swap": "sex_mismatch", "mixture": "heterozygosity", "empty": "call_rate"}
    faults = read(lab / "truth_faults.tsv").query("plate == @plate and fault in @codes")
    _, reasons, verdict, _ = checked[plate]
    assert len(faults) >= 2
    assert set(reasons.index[reasons.any(axis=1)]) == set(faults["sample_id"])
    assert all(reasons.loc[row.sample_id, codes[row.fault]] for row in faults.itertuples())
    assert not verdict.held


def test_the_last_plate_is_turned(checked):
    verdict = checked["P003"][2]
    assert verdict.held
    assert "180 degrees" in verdict.note


def test_positive_ancient_samples_pass(checked):
    samples, reasons, verdict, _ = checked["ANCIENT"]
    positive = samples["positive"] == "yes"
    assert samples["pseudo_haploid"][positive].all()
    assert reasons.any(axis=1).equals((samples["role"] == "ancient") & ~positive)
    assert (verdict.held, verdict.note) == (False, "")


def test_the_truth_is_what_a_fit_finds(lab, checked):
    _, reasons, _, shares = checked["P001"]
    truth = read(lab / "truth.tsv").set_index("sample_id")
    assert truth.index.is_unique
    continent = read(lab / "references/regions.tsv").set_index("region")["continent"]
    error = (shares - truth.loc[shares.index])[~reasons.any(axis=1)].T.groupby(continent).sum()
    np.testing.assert_allclose(truth.sum(axis=1), 1)
    assert error.abs().sum().mean() / 2 < 0.05


def test_the_true_segments_add_up_to_the_true_shares(lab):
    segments, truth = read(lab / "truth_segments.tsv"), read(lab / "truth.tsv")
    lengths = (segments["end"] - segments["start"]).groupby([segments.sample_id, segments.region])
    shares = lengths.sum().unstack(fill_value=0).loc[truth["sample_id"], truth.columns[1:]]
    assert not segments.duplicated(["sample_id", "side", "chromosome", "start"]).any()
    np.testing.assert_allclose(shares.div(shares.sum(axis=1), axis=0), truth.iloc[:, 1:], atol=0.01)
    assert centimorgans(read_genotypes(lab / "references/references").variants) is not None


def test_relatives_and_duplicates_share_what_the_truth_says(lab):
    files = [
        read_genotypes(lab / name)
        for name in ("references/references", "plates/P001", "plates/P002")
    ]
    calls = {
        name: column
        for file in files
        for name, column in zip(
            file.samples["sample_id"], align(file, files[0].variants).calls.T, strict=True
        )
    }

    def differences(one, other):
        return abs(calls[one] - calls[other])[(calls[one] >= 0) & (calls[other] >= 0)]

    pairs = read(lab / "truth_relatives.tsv")
    degree = {
        "duplicate": 0,
        "parent_child": 1,
        "full_siblings": 1,
        "second_degree": 2,
        "third_degree": 3,
    }
    expected = 0.5 ** (1 + pairs["relationship"].map(degree))
    assert set(pairs["relationship"]) == set(degree)
    np.testing.assert_allclose(pairs["kinship"], expected, atol=0.06)
    for pair in pairs[pairs["sample_id"].isin(calls)].itertuples():
        opposite = np.mean(differences(pair.sample_id, pair.other_id) == 2)
        assert (opposite < 0.001) == (pair.relationship in ("duplicate", "parent_child"))
    (copy,) = read(lab / "truth_faults.tsv").query("fault == 'duplicate'").itertuples()
    assert differences(copy.sample_id, copy.other).mean() < 0.003


def test_the_seed_decides_every_byte(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate(tmp_path / name, Scenario(**TINY, seed=seed))
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


@pytest.mark.parametrize("size", [1, 2, 9, 13, 97, 385])
def test_plates_of_any_size(tmp_path, size):
    simulate(tmp_path, Scenario(**TINY | {"plate_size": size, "ancient": 0}))
    for plate in ("P001", "P002"):
        ids = read_genotypes(tmp_path / "plates" / plate).samples["sample_id"]
        assert list(ids) == list(read(tmp_path / f"plates/{plate}.tsv")["sample_id"])
        assert ids.nunique() == size


def test_existing_files_are_left_alone(tmp_path):
    (tmp_path / "batch.yaml").write_text("mine")
    with pytest.raises(UsageError, match=r"batch\.yaml: already exists"):
        simulate(tmp_path, Scenario(**TINY))
    with pytest.raises(UsageError, match="choose another folder"):
        simulate(tmp_path / "batch.yaml", Scenario(**TINY))
    (tmp_path / "batch.yaml").rename(tmp_path / "notes")
    simulate(tmp_path, Scenario(**TINY))
    assert (tmp_path / "notes").read_text() == "mine"


def test_an_interrupted_run_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pipeline.simulation.scenario.simulate_plate", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path, Scenario(**TINY))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "wrong",
    [{"snps": 0}, {"panel_snps": 1000}, {"regions": 6}, {"plates": -1}, {"seed": -1}],
    ids=str,
)
def test_impossible_scenarios_name_the_option(tmp_path, wrong):
    with pytest.raises(UsageError, match=f"--{next(iter(wrong)).replace('_', '-')}"):
        simulate(tmp_path / "new", Scenario(**TINY | wrong))
    assert not list(tmp_path.iterdir())


def test_the_command_s_defaults_are_the_scenario_s():
    options = inspect.signature(command.simulate).parameters
    assert {name: options[name].default for name in vars(Scenario())} == vars(Scenario())


def test_the_command(tmp_path):
    app = typer.Typer()
    app.command()(command.simulate)
    options = "--snps 2000 --panel-snps 500 --plates 1 --plate-size 30 --ancient 0 --no-faults"
    result = CliRunner().invoke(app, [str(tmp_path), *options.split()])
    assert "pipeline submit" in result.stdout
    assert read_genotypes(tmp_path / "plates/P001").calls.shape == (2000, 30)
    assert read_genotypes(tmp_path / "references/references").calls.shape == (500, 600)
    assert read(tmp_path / "truth_faults.tsv").empty
