import re
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cli.main import app
from pipeline.ancestry import admixture as workflow
from pipeline.ancestry.admixture import write_numbers
from pipeline.errors import InputError, PipelineError, UsageError
from tests.ancestry.known_people import write_set

SNPS = 1500
LABELS = ["Zulu"] * 10 + ["-", "Basque"] * 3 + ["Basque"] * 7 + ["", "-"]
UNLABELLED = np.isin(LABELS, ["", "-"])


def run(line):
    result = CliRunner().invoke(app, ["admixture", *line.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def outputs(line):
    """The text of each file that the command writes, by its ending. The files are removed."""
    paths = [Path(name) for name in re.findall("Wrote (.*)", run(line))]
    texts = {path.suffix: path.read_text() for path in paths}
    for path in paths:
        path.unlink()
    return texts


def save(calls):
    variants = pd.DataFrame({"id": "", "contig": "1", "position": np.arange(SNPS) * 10**6 + 1})
    write_set(variants.assign(ref="A", alt="G"), calls, Path("in/my.set"))


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    """Of in/my.set.bed, which has a .pop and a .P.in. The unlabelled are a quarter Zulu."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frequencies = (rng.beta(1, 2, (SNPS, 1)) + rng.normal(0, 0.2, (SNPS, 2))).clip(0, 1)
    zulu = np.where(UNLABELLED, 0.25, np.equal(LABELS, "Zulu"))
    calls = rng.binomial(2, frequencies @ [zulu, 1 - zulu]).astype(np.int8)
    save(calls)
    Path("in/my.set.pop").write_text("\n".join(LABELS) + "\n")
    np.savetxt("in/my.set.2.P.in", 1 - frequencies, "%.6f")
    return calls


def test_a_choice_of_optimiser_and_repeated_ids_change_nothing():
    expected = outputs("-P in/my.set.bed 2")
    Path("in/my.set.fam").write_text("F twin 0 0 0 -9\n" * len(LABELS))
    assert outputs("-P -m block --acceleration=qn3 -c 0.01 in/my.set.bed 2") == expected


@pytest.mark.parametrize("mode", ["--supervised", "-P"])
def test_the_files_follow_admixtures_conventions(mode):
    run(f"{mode} -B20 in/my.set.bed 2")
    names = [f"my.set.2.{ending}" for ending in ("P", "Q", "Q_bias", "Q_se")]
    assert sorted(path.name for path in Path().iterdir()) == ["in", *names]
    for name in names:
        assert re.fullmatch(r"(-?\d\.\d{6} -?\d\.\d{6}\n)+", Path(name).read_text())
    frequencies, proportions, bias, errors = map(np.loadtxt, names)
    assert frequencies.min() == proportions.min() == 1e-5
    assert np.abs(frequencies - np.loadtxt("in/my.set.2.P.in")).mean() < 0.07
    np.testing.assert_allclose(proportions.sum(axis=1), 1, atol=2e-6)
    np.testing.assert_allclose(proportions[UNLABELLED, 0], 0.25, atol=0.12)
    assert (errors[UNLABELLED] > 0.005).all()
    assert np.abs(bias).max() < errors.max() < 0.1
    if mode == "--supervised":
        assert proportions[0].tolist() == proportions[11, ::-1].tolist() == [0.99999, 1e-5]
        assert not errors[~UNLABELLED].any()


@pytest.mark.parametrize("mode", ["--supervised", "-P"])
def test_every_spelling_and_any_number_of_threads_give_the_same_files(mode):
    expected = outputs(f"{mode} -B200 -s 1 in/my.set.bed 2")
    for line in (
        "in/my.set.bed 2 -B --seed=1 -j4",
        "-j -s1 in/my.set.bed -B 2",
        "-B -j40 --seed 1 in/my.set.bed 2",
    ):
        assert outputs(f"{line} {mode}") == expected
    other = outputs(f"{mode} -B -s time in/my.set.bed 2")
    assert other[".Q"] == expected[".Q"]
    assert other[".Q_se"] != expected[".Q_se"]
    assert set(outputs(f"{mode} in/my.set.bed 2")) == {".Q", ".P"}


def test_the_criterion_is_a_gain_or_a_number_of_rounds(caplog):
    def estimates(option):
        return np.loadtxt(outputs(f"--supervised {option} in/my.set.bed 2")[".Q"].splitlines())

    best = estimates("")
    for option in ("-C 0.0001", "-C=1e-12", "-C 50"):
        np.testing.assert_allclose(estimates(option), best, atol=2e-4)
    assert "stopped short" not in caplog.text
    assert np.abs(estimates("-C 1") - best).max() > 2e-4
    assert "stopped short" in caplog.text
    assert np.abs(estimates("-C 1000.0") - best).max() > 2e-4


def test_references_alone_give_their_own_frequencies(calls):
    Path("in/my.set.pop").write_text("A\n" * 10 + "B\n" * 15)
    run("--supervised -B10 -j2 in/my.set.bed 2")
    expected = 1 - np.column_stack([calls[:, :10].mean(axis=1), calls[:, 10:].mean(axis=1)]) / 2
    np.testing.assert_allclose(np.loadtxt("my.set.2.P"), expected, atol=2e-5)


@pytest.mark.parametrize(("mode", "name"), [("--supervised", "pop"), ("-P", "2.P.in")])
def test_files_from_windows_read_the_same(mode, name):
    expected, path = outputs(f"{mode} in/my.set.bed 2"), Path(f"in/my.set.{name}")
    text = path.read_text().replace(" ", "\t").replace("\n", " \r\n") + "\r\n\r\n"
    path.write_bytes(text.encode("utf-8-sig"))
    assert outputs(f"{mode} in/my.set.bed 2") == expected


def test_frequencies_in_the_current_folder_come_first():
    beside = np.loadtxt(outputs("-P in/my.set.bed 2")[".Q"].splitlines())
    np.savetxt("my.set.2.P.in", np.loadtxt("in/my.set.2.P.in")[:, ::-1])
    run("-P in/my.set.bed 2")
    np.testing.assert_allclose(np.loadtxt("my.set.2.Q"), beside[:, ::-1], atol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in/my.set.bed 2", "exactly one of --supervised and -P"),
        ("-P --supervised in/my.set.bed 2", "exactly one"),
        ("--cv=10 in/my.set.bed 2", "cross-validation"),
        ("-P --haploid=male:23 in/my.set.bed 2", "haploid"),
        ("-P -l 500 in/my.set.bed 2", "penalised"),
        ("-P --method=newton in/my.set.bed 2", "give block or em"),
        ("-Px in/my.set.bed 2", "-Px: no such option"),
        ("-P -B 40 in/my.set.bed 2", "as in -B40"),
        ("-P -B1 in/my.set.bed 2", "2 or more"),
        ("-P -B99999999 in/my.set.bed 2", "10,000"),
        ("-P -j0 in/my.set.bed 2", "-j is '0'"),
        ("-P in/my.set.bed 2 -s", "-s is ''"),
        ("-P -C nan in/my.set.bed 2", "-C is 'nan'"),
        ("-P in/my.set.bed two", "K is 'two'"),
        ("-P in/my.set.bed -2", "K is '-2'"),
        ("-P in/my.set.bed 3", "my.set.3.P.in: No such file"),
        ("--supervised in/my.set.bed 3", r"2 labels \(Zulu, Basque\) but K is 3"),
        ("-P in/my.set.ped 2", "plink --make-bed"),
        ("-P . 2", "plink --make-bed"),
        ("-P other.bed 2", "other.bed: no such file"),
    ],
)
def test_a_wrong_command_is_refused(line, message):
    with pytest.raises(UsageError, match=message):
        run(line)
    assert list(Path().iterdir()) == [Path("in")]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("pop", lambda lines: lines[:-1], "24 lines but the .fam has 25"),
        ("pop", lambda lines: ["region", *lines], "26 lines"),
        ("pop", lambda lines: ["NA", *lines[1:]], r"3 labels \(NA, Zulu"),
        ("2.P.in", lambda lines: lines[1:], "1,499 lines but the .bim has 1,500"),
        ("2.P.in", lambda lines: [line + " 0.5" for line in lines], "line 1: .* K = 2"),
        ("2.P.in", lambda lines: [*lines[:6], "", "0,5 0,5", *lines[7:]], "line 8: '0,5 0,5'"),
        ("2.P.in", lambda lines: [*lines[:-1], "0.5 nan"], "line 1500"),
        ("2.P.in", lambda lines: [*lines[:9], "0.5 1.5", *lines[10:]], "line 10"),
    ],
)
def test_a_wrong_file_is_refused(name, change, message):
    path = Path(f"in/my.set.{name}")
    path.write_text("\n".join(change(path.read_text().splitlines())) + "\n")
    with pytest.raises(UsageError, match=message):
        run(f"{'--supervised' if name == 'pop' else '-P'} in/my.set.bed 2")


def test_frequencies_of_the_other_allele_are_refused():
    np.savetxt("my.set.2.P.in", 1 - np.loadtxt("in/my.set.2.P.in"))
    with pytest.raises(UsageError, match="fifth column"):
        run("-P in/my.set.bed 2")


def test_people_and_labels_without_calls_are_refused(calls):
    calls[:, 10] = -1
    save(calls)
    for mode in ("-P", "--supervised"):
        with pytest.raises(InputError, match="S10 has no calls"):
            run(f"{mode} in/my.set.bed 2")
    calls[:, :10] = -1
    save(calls)
    with pytest.raises(UsageError, match="nobody labelled Zulu"):
        run("--supervised in/my.set.bed 2")


def test_a_fit_that_does_not_converge_writes_nothing(monkeypatch):
    monkeypatch.setattr("pipeline.ancestry.solver.MAX_SWEEPS", 0)
    with pytest.raises(PipelineError, match="S0 did not converge"):
        run("-P in/my.set.bed 2")
    assert list(Path().iterdir()) == [Path("in")]


def test_a_failure_while_writing_leaves_the_earlier_files(monkeypatch):
    Path("my.set.2.Q").write_text("earlier")

    def fill_the_disk(values, path):
        write_numbers(values, path)
        if len(values) == SNPS:
            raise OSError("full")

    monkeypatch.setattr(workflow, "write_numbers", fill_the_disk)
    with pytest.raises(OSError, match="full"):
        run("-P in/my.set.bed 2")
    assert sorted(path.name for path in Path().iterdir()) == ["in", "my.set.2.Q"]
    assert Path("my.set.2.Q").read_text() == "earlier"


def test_results_are_as_private_as_the_genotypes():
    Path("in/my.set.bed").chmod(0o400)
    run("-P in/my.set.bed 2")
    assert stat.S_IMODE(Path("my.set.2.Q").stat().st_mode) == 0o600


def test_numbers_are_spelled_as_printf_spells_them():
    values = np.vstack([np.random.default_rng(0).random((3000, 3)), [0, 1, 0.9999996]])
    write_numbers(values, Path("ours"))
    np.savetxt("theirs", values, "%.6f")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()


def test_the_program_loads_no_cluster_and_exits_with_2_on_a_refusal():
    command = [sys.executable, "-X", "importtime", "-m", "cli", "admixture", "in/my.set.bed", "2"]
    done = subprocess.run([*command, "-P", "-B5"], capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(dask|distributed|xarray|zarr)$", done.stderr, re.M)
    assert subprocess.run(command, capture_output=True, check=False).returncode == 2


def test_real_people_get_admixtures_answers(data):
    (folder := Path("real")).symlink_to(data / "admixture")
    run("--supervised real/joint.bed 5")
    run("-P -B real/admixed.bed 5")
    for name in ("joint.5.Q", "admixed.5.Q"):
        expected = np.loadtxt(folder / "expected" / name)
        np.testing.assert_allclose(np.loadtxt(name), expected, atol=2e-4)
    expected = np.loadtxt(folder / "admixed.5.P.in")
    np.testing.assert_allclose(np.loadtxt("joint.5.P"), expected, atol=2e-4)
    ours, theirs = np.loadtxt("admixed.5.Q_se"), np.loadtxt(folder / "expected/admixed.5.Q_se")
    assert np.median(ours[theirs > 0] / theirs[theirs > 0]) == pytest.approx(1, abs=0.1)
    biases = (np.loadtxt(place / "admixed.5.Q_bias") for place in (Path(), folder / "expected"))
    assert np.corrcoef(*(bias.ravel() for bias in biases))[0, 1] > 0.7
