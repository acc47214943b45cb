"""`export phased`, read back with htslib."""

from dataclasses import replace

import numpy as np
import pysam
import pytest

from pipeline import api
from pipeline.errors import UsageError
from pipeline.genotypes.align import align
from pipeline.panel.panel import open_panel
from tests.reference.segments import region_at

pytestmark = pytest.mark.slow


def read_back(path):
    """The ancestries' names, the sample IDs, the sites, and (sites, samples, GT and AN) values."""
    with pysam.VariantFile(path) as file:
        (line,) = (record for record in file.header.records if record.key == "ANCESTRY")
        names, ids, sites, values = list(line.keys()), list(file.header.samples), [], []
        for row in file:
            sites.append((row.contig, row.pos))
            calls = row.samples.values()
            assert all(call.phased or call["GT"] == (None, None) for call in calls)
            values.append([(*call["GT"], call["AN1"], call["AN2"]) for call in calls])
    return names, ids, sites, np.nan_to_num(np.array(values, float), nan=-1).astype(int)


@pytest.fixture(scope="module")
def family(simulated_lab, tmp_path_factory):
    """A batch of a father, a mother from another continent, and their two children."""
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("family"))
    lab.submit("night", lab.plate("P1", lab.people(slice(1, 5))), estimate={"bootstrap": 0})
    return lab


def test_alleles_are_on_the_side_of_the_parent_who_gave_them(family, tmp_path):
    people, panel = family.people(slice(1, 5)), open_panel(family.panel)
    (path,) = api.export_phased(family.workspace, "night", tmp_path / "a.vcf.gz", by_continent=True)
    names, ids, sites, values = read_back(path)
    assert (names, ids) == (panel.continents, list(people.samples["sample_id"]))
    assert path.stat().st_mode & 0o077 == 0
    calls = align(people, panel.variants).calls
    anyone = calls.max(axis=1) >= 0
    assert sites == list(panel.variants.loc[anyone, ["contig", "position"]].itertuples(False))
    father, mother, daughter, _ = calls[anyone].T
    np.testing.assert_array_equal(values[..., :2].sum(axis=2).clip(-1), calls[anyone].clip(-1))

    # Where the parents are opposite homozygotes, the daughter's true phase is known. With one SNP
    # a centimorgan there is little but allele frequency to find it by. Chance gives 0.5 +- 0.04.
    known = (father == 2 - mother) & (father % 2 == 0) & (daughter == 1)
    alleles, ancestries = values[known, 2, :2], values[known, 2, 2:]
    paternal = ancestries == np.median(values[:, 0, 2])
    decided = paternal.sum(axis=1) == 1
    assert decided.mean() > 0.9
    assert np.mean(alleles[decided][paternal[decided]] == father[known][decided] // 2) > 0.65


def test_the_fields_are_the_published_segments_and_forget_reaches_them(family, lab, command):
    lab.copy_workspace(family)
    father, mother, daughter, son = family.people(slice(1, 5)).samples["sample_id"]
    api.forget(lab.workspace, father)
    assert command("review", "recollect", "--sample", mother, "--reason", "swap").status == 0
    assert command("export", "phased", "night", lab.home / "a.vcf").status == 0
    names, ids, sites, values = read_back(lab.home / "a.vcf")
    assert ids == [daughter, son]
    segments = api.batch_results(lab.workspace, "night").segments
    own = list(segments[segments["sample_id"] == son].itertuples())
    expected = [
        [region_at(own, side, *site).replace(" ", "_") for side in (1, 2)] for site in sites
    ]
    assert np.array(names)[values[:, 1, 2:]].tolist() == expected


def test_what_cannot_be_exported_is_refused(lab):
    lab.submit("night", lab.plate("P1", lab.people([0])), estimate={"method": "calibrated"})
    for name, problem in (("a.bed", "end the name with"), ("a.vcf", "nobody was painted")):
        with pytest.raises(UsageError, match=problem):
            api.export_phased(lab.workspace, "night", lab.home / name)
        assert not (lab.home / name).exists()
