"""What the readers refuse, mask and leave out reaches a batch's results."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cli.main import app
from tests.genotypes import writers


@pytest.mark.slow
def test_awkward_deliveries_through_the_command(lab, monkeypatch):
    monkeypatch.setattr("pipeline.genotypes.read._DOWNLOADS_IN_GROUP", 1)
    home = lab.home

    def people(*rows):
        genotypes = lab.people(rows)
        return genotypes.at(np.flatnonzero(genotypes.variants["contig"].str.isdecimal()))

    writers.download(people(0), home / "kits")
    late = writers.download(people(1), home / "kits" / "late")
    late.write_text(late.read_text() + "rs9\t22\t5\tCTGG\n")

    writers.download(people(9), home / "cut")
    cut = writers.download(people(10), home / "cut")
    cut.write_bytes(cut.read_bytes().rstrip()[:-1])

    for name, rows in ("sorted", (2, 3)), ("renamed", (4, 5)):
        (home / name).mkdir()
        ind = writers.eigenstrat(people(*rows), home / name, "GENO").with_suffix(".ind")
        writers.save(ind, [f"{name}1 U Pop", f"{name}2 U Ignore"])

    writers.split_report(people(6, 7), home / "report")
    (home / "report" / "plate_FinalReport2.csv").unlink()

    lines = writers.vcf(people(8), home).read_text().splitlines()
    lines[3::4] = [line.rpartition("GT")[0] + "GT:DP\t0/0:0" for line in lines[3::4]]
    writers.save(home / "plate.vcf", lines)

    plates = [f"- {{name: {n}, genotypes: {n}}}" for n in ("kits", "cut", "sorted", "report")]
    plates += ["- {name: renamed, genotypes: renamed, hashcheck: false}"]
    plates += ["- {name: shallow, genotypes: plate.vcf}"]
    batch = writers.save(
        home / "batch.yaml", ["name: b", f"panel: {lab.panel}", "plates:", *plates]
    )
    assert CliRunner().invoke(app, ["submit", str(batch)]).exit_code == 1

    def table(name):
        return pd.read_csv(lab.workspace / f"batches/b/{name}.tsv", sep="\t", index_col="plate")

    outcome = table("plates").agg(lambda row: " ".join(map(str, row)), axis=1)
    assert "hashcheck: false" in outcome["sorted"]
    assert "these are missing: 2;" in outcome["report"]
    assert "rows of indels: 1" in outcome["kits"]
    assert cut.name in outcome["cut"]
    assert "ends within a call" in outcome["cut"]
    assert "labelled Ignore: 1" in outcome["renamed"]
    samples = table("samples")
    assert sorted(samples.index) == ["kits", "kits", "renamed", "shallow"]
    assert set(samples["status"]) == {"estimated"}
    counts = table("alignment").loc["shallow"]
    assert 0.2 < counts["masked_depth"] / counts["matched"] < 0.3
