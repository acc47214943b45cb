"""What the tests of panels share: real people, and builds from a few lines."""

import subprocess
from functools import cache

import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.read import read_genotypes
from pipeline.panel.build import build_panel
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.panel import open_panel
from pipeline.panel.settings import PanelSettings


@cache
def thousand_genomes(data):
    """The genotypes, in memory, and each person's row of the samples table."""
    genotypes = read_genotypes(data / "1kg/1kg.bed").load()
    labels = pd.read_csv(data / "1kg/samples.tsv", sep="\t").set_index("sample_id")
    return genotypes, labels.loc[genotypes.samples["sample_id"]].reset_index()


def real_calls(data, *regions):
    genotypes, labels = thousand_genomes(data)
    return genotypes.calls[:, labels["region"].isin(regions)]


def write_calls(prefix, variants, calls, ids):
    samples = pd.DataFrame({"sample_id": ids, "sex": ""}, dtype=str)
    write_plink(Genotypes(variants.reset_index(drop=True), samples, calls), prefix)


def run_plink(program, folder, variants, calls, *options):
    """Run a PLINK on these calls, naming SNPs and people by their numbers. It writes out.*."""
    named = variants.assign(id=[str(row) for row in range(len(variants))])
    write_calls(folder / "in", named, calls, range(1, calls.shape[1] + 1))
    command = [program, "--bfile", "in", "--out", "out", "--threads", "1", *map(str, options)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def source(folder, name, variants, calls, labels):
    """Write a source's files, and return its entry for `sources`."""
    write_calls(folder / name, variants, calls, list(labels["sample_id"]))
    labels.to_csv(folder / f"{name}.csv", index=False)
    return {"genotypes": folder / f"{name}.bed", "samples": folder / f"{name}.csv"}


def build(output, *sources, **settings):
    defaults = {"name": "test", "version": "1", "cluster": {"workers": 1}}
    return build_panel(PanelSettings(output=output, sources=sources, **defaults | settings))


def counts_without(panel, people, labels):
    """A panel's counts less the alleles of `people`, whose `labels` are regions of it."""
    regions, whole = pd.Index(panel.regions["region"]), panel.counts
    calls = align(people, panel.variants).calls
    own = count_alleles(calls, regions.get_indexer(labels), len(regions))
    called = whole.called - own.called
    return AlleleCounts((whole.alternate - own.alternate).clip(0, called), called)


def built_in_without(people, labels):
    """What `World.beside` takes of the built-in panel, as if these people had not been in it."""
    panel = open_panel(BUILT_IN_PANEL)
    return panel.variants, counts_without(panel, people, labels), panel.regions["continent"]
