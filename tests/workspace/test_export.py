import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import UsageError


def test_exports_read_back_and_overwrite_nothing(lab):
    people = lab.people([0, 1, 2])
    results = lab.submit("night", lab.plate("P1", people))
    for name in ("out.v1.bed", "out.vcf.gz"):
        written = api.export_plate(lab.workspace, "P1", lab.home / name)
        np.testing.assert_array_equal(api.read_genotypes(written[0]).load().calls, people.calls)
    with pytest.raises(UsageError, match="already exists"):
        api.export_plate(lab.workspace, "P1", lab.home / "P1.bed")

    shares, rows, columns = api.export_ancestry(lab.workspace, "night", lab.home / "night.Q")
    np.testing.assert_allclose(np.loadtxt(shares), results.ancestry["estimate"], atol=1e-6)
    assert pd.read_csv(rows, sep="\t")["sample_id"].equals(people.samples["sample_id"])
    assert pd.read_csv(columns, sep="\t")["region"].tolist() == list(results.ancestry["region"])


def test_a_plate_of_forgotten_people_has_nothing_to_export(lab):
    lab.submit("night", lab.plate("P1", lab.people([0], ["gone"])))
    api.forget(lab.workspace, "gone")
    with pytest.raises(UsageError, match="has been forgotten"):
        api.export_plate(lab.workspace, "P1", lab.home / "out.vcf")
