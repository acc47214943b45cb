import re
import shutil
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.files import faults
from pipeline.genotypes.dataset import MISSING
from pipeline.genotypes.matching import snp_places
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.panel import open_panel
from tests.command import command, modules_loaded, refusal
from tests.genotypes import writers
from tests.genotypes.people import at_rows, edited

LAB_WORDS = re.compile("plate|batch|recollect|review|workspace", re.IGNORECASE)


@pytest.fixture(scope="module")
def luhya(data):
    """A real person at about the fewest of the panel's SNPs that a consumer's array has."""
    person = api.read_genotypes(data / "dense/lwk.bed").select(slice(1)).load()
    shared = np.isin(snp_places(person.variants), snp_places(open_panel(BUILT_IN_PANEL).variants))
    return at_rows(person, np.flatnonzero(shared)[::3])


@pytest.fixture(autouse=True)
def _in_an_empty_folder_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("bind", "connect"):
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("opened a socket"))


def estimate(*words, status=0):
    return command("estimate", *words, status=status)


def named(person, name):
    return replace(person, samples=person.samples.assign(sample_id=name))


def test_one_download_gives_an_answer_and_a_page_and_overwrites_nothing(luhya, tmp_path):
    file = writers.download(named(luhya, "genome"), tmp_path).name
    (tmp_path / "genome-ancestry.html").write_text("mine")

    printed = estimate(file)
    said = printed.stdout + printed.stderr

    assert re.search(r"Luhya in Kenya +(9\d|100)%", said)
    assert "nobody from the Middle East" in said
    assert not LAB_WORDS.search(said)
    assert "Page: genome-ancestry-2.html" in said
    assert "Luhya in Kenya" in (tmp_path / "genome-ancestry-2.html").read_text()
    assert (tmp_path / "genome-ancestry.html").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.slow
def test_several_files_each_get_their_answer_or_their_reason(luhya, tmp_path):
    """One person throughout, whom a batch would hold back as a duplicate."""
    panel = open_panel(BUILT_IN_PANEL).variants
    lifted = pd.Series(panel["other_position"].to_numpy(), snp_places(panel))
    other_build = edited(luhya, id="", position=lifted[snp_places(luhya.variants)].to_numpy())
    poor = np.where(np.arange(len(luhya.calls))[:, None] % 8, luhya.calls, np.int8(MISSING))
    halves = np.array_split(np.arange(len(luhya.calls)), 2)
    files = [
        writers.download(named(luhya, "a"), tmp_path, "ancestry"),
        writers.vcf(named(other_build, "b"), tmp_path, "grch38.vcf"),
        *(
            writers.vcf(named(at_rows(luhya, rows), "c"), tmp_path, f"c.chr{number}.vcf")
            for number, rows in enumerate(halves, start=1)
        ),
        writers.download(named(replace(luhya, calls=poor), "d"), tmp_path, "myheritage"),
        writers.save(tmp_path / "notes.txt", ["Not genotypes"]),
    ]

    result = estimate(*(file.name for file in files), "--json", "--output", "out", status=1)

    answer = result.json
    *good, bad = answer["people"]
    assert [person["regions"][0]["name"] for person in good] == ["Luhya in Kenya"] * 3
    assert len({person["snps_used"] for person in good}) == 1
    assert all((tmp_path / person["page"]).is_file() for person in good)
    assert (bad["estimated"], bad["reasons"], bad["regions"]) == (False, ["call_rate"], [])
    assert [failure["file"] for failure in answer["failed"]] == ["notes.txt"]
    assert answer["failed"][0]["cause"].startswith("notes.txt: is not")
    assert not LAB_WORDS.search(result.stdout + result.stderr)
    assert not faults(tmp_path / "out")
    assert len(api.read_results("out").samples) == 4
    assert "--workspace" not in (tmp_path / "out/report.html").read_text()
    assert "out: already exists" in refusal("estimate", files[0], "--output", "out")


def test_a_file_of_too_few_markers_is_refused_in_a_persons_words(luhya, tmp_path):
    file = writers.download(named(at_rows(luhya, np.arange(0, 9000, 90)), "health"), tmp_path)
    printed = estimate(file.name, status=1)
    assert re.match(r"Error: health.txt: \d+ of the panel's [\d,]+ markers", printed.stderr)
    assert "use the whole raw data of an ancestry test" in printed.stderr
    assert not re.search("SNP|build a panel", printed.stderr)
    assert not LAB_WORDS.search(printed.stderr)
    assert list(tmp_path.iterdir()) == [file]


def test_a_file_that_only_looks_like_a_chromosome_is_not_read_with_them(tmp_path):
    for name in ("chr1.vcf", "chr2.vcf", "chris.vcf"):
        (tmp_path / name).touch()
    assert "chris.vcf: would be read as a part of" in refusal("estimate", "chr1.vcf", "chr2.vcf")


def test_the_example_person_is_recovered_on_a_named_panel(tmp_path):
    shutil.copytree(BUILT_IN_PANEL, tmp_path / "panel")
    answer = estimate("--example", "--json", "--panel", "panel").json
    found = {row["name"]: row for row in answer["people"][0]["regions"]}
    assert len(answer["truth"]) == 3
    for name, share in answer["truth"].items():
        assert found[name]["low"] - 0.01 <= share <= found[name]["high"] + 0.01


def test_the_built_in_panel_is_the_default_everywhere(luhya):
    shares = api.estimate(luhya).ancestry["estimate"]
    assert shares.idxmax("region").item() == "LWK"
    assert api.BatchSettings(name="b", plates=[{"name": "p"}]).panel == BUILT_IN_PANEL
    assert api.NightlySettings(inbox="inbox").panel == BUILT_IN_PANEL


def test_submit_points_a_genotype_file_to_estimate(luhya, tmp_path):
    file = writers.download(named(luhya, "my genome"), tmp_path).name
    assert "run: pipeline estimate 'my genome.txt'" in refusal("submit", file)


@pytest.mark.slow
def test_it_loads_neither_a_cluster_nor_a_plotting_library():
    assert not modules_loaded("estimate", "--example") & {"distributed", "matplotlib"}
