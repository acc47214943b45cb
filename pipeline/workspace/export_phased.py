"""`export phased`: a painted batch's haplotypes, with each allele's ancestry, as FLARE writes them.

A batch stores no haplotypes, so `forget` has none to erase. They are phased again from the stored
plates, and turned to follow the sides of the published segments.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Calls, Integers, spans
from pipeline.errors import UsageError
from pipeline.evaluation.commands.results import Estimated, excluded_references
from pipeline.evaluation.segments import covering_segments, genome_coordinates, segment_bounds
from pipeline.execution.on_dask import open_stages
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.files import new_files
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes, LazyArray
from pipeline.genotypes.formats.vcf_export import LocalAncestry, write_vcf
from pipeline.genotypes.packed import WORD, pack, unpack
from pipeline.genotypes.store import open_store
from pipeline.painting.haplotypes import unpack_haplotypes
from pipeline.painting.orientation import orient
from pipeline.painting.phasing import GivenPhase, phase
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import Panel, open_panel
from pipeline.workspace.export import passed_samples
from pipeline.workspace.layout import Workspace
from pipeline.workspace.lookup import batch_results

log = logging.getLogger(__name__)

_SAMPLES_PER_TASK = 24
_LARGE_CALLS = 50_000_000  # From this many, a local cluster uses worker processes.


@dataclass(frozen=True)
class _Job:
    """Some people of one stored plate: the references that each leaves out, and their segments."""

    store: Path
    sample_ids: list[str]
    left_out: list[Integers]
    segments: list[pd.DataFrame]


def export_phased(
    workspace: Path | str,
    batch: str,
    output: Path | str,
    *,
    by_continent: bool = False,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
) -> list[Path]:
    """Write a painted batch as phased VCF, with each allele's ancestry in `AN1` and `AN2`.

    The first haplotype is side 1 of segments.tsv. The SNPs are those of the panel that anyone has.

    Args:
        workspace: The workspace's folder.
        batch: The batch's name. Its panel must have haplotypes.
        output: A new file that ends in `.vcf` or `.vcf.gz`.
        by_continent: Give each allele's continent, not its region.
        cluster, progress: Where tasks run, and what to call as they finish.

    Returns:
        The file written, which only its owner can read.

    Example:
        export_phased("workspace", "night-1", "night-1.anc.vcf.gz", by_continent=True)
    """
    output, opened = Path(output), Workspace.open(workspace)
    if not output.name.endswith((".vcf", ".vcf.gz")):
        raise UsageError(f"{output}: end the name with .vcf or .vcf.gz")
    results = batch_results(workspace, batch)
    if results.segments.empty:
        raise UsageError(f"nobody was painted in batch {batch}; submit it with `method: painted`")
    handle = Estimated.of(workspace, results).panel
    panel = open_panel(handle.path)
    if panel.haplotypes is None:
        raise UsageError(
            f"{handle.path}: the panel has no haplotypes to phase against; build one from "
            "genotypes with this release, and submit the plates on it"
        )
    assays = [(each.sample_id, each.plate, each.digest) for each in passed_samples(opened, batch)]
    people = pd.DataFrame(assays, columns=["sample_id", "plate", "digest"]).merge(results.samples)
    if haploid := people["pseudo_haploid"].sum():
        log.info("Samples left out, as pseudo-haploid calls have no phase: %d", haploid)
    if (people := people[~people["pseudo_haploid"]]).empty:
        raise UsageError(f"batch {batch} has no diploid sample that passed; nothing can be phased")

    jobs = list(_jobs(people, results.segments, opened, panel))
    large = len(people) * len(panel.variants) > _LARGE_CALLS
    settings, shared = cluster or ClusterSettings(), [opened.root, handle.path]
    with new_files(output.parent, [output.name]) as draft:
        with open_stages(settings, progress, shared, large=large) as stages:
            parts = stages.map("phase", _phase, jobs, handle)
        calls, first = map(np.concatenate, zip(*parts, strict=True))
        sample_ids = [name for job in jobs for name in job.sample_ids]
        genotypes = _genotypes(panel.variants, sample_ids, calls, first)
        level = "continent" if by_continent else "region"
        segments = [own for job in jobs for own in job.segments]
        ancestry = _local_ancestry(segments, genotypes.variants, panel.regions[level])
        write_vcf(genotypes, draft / output.name, ancestry)
    return [output]


def _jobs(
    people: pd.DataFrame, segments: pd.DataFrame, workspace: Workspace, panel: Panel
) -> Iterator[_Job]:
    rows = segments.groupby(["sample_id", "plate"]).indices
    for digest, plate in people.groupby("digest", sort=False):
        for some in (plate.iloc[span] for span in spans(len(plate), _SAMPLES_PER_TASK)):
            yield _Job(
                workspace.store(digest),
                some["sample_id"].tolist(),
                [
                    np.array(excluded_references(panel, [ids]), int)
                    for ids in some["excluded_references"]
                ],
                [
                    segments.iloc[rows[key]]
                    for key in some[["sample_id", "plate"]].itertuples(False)
                ],
            )


def _phase(job: _Job, handle: PanelHandle) -> tuple[Bits, Bits]:
    """Return the people's calls at the panel's SNPs, and their alleles on side 1, both packed."""
    loaded = handle.load()
    panel, variants = loaded.panel, loaded.panel.variants
    haplotypes, centimorgans = panel.haplotypes, panel.centimorgans
    assert haplotypes is not None
    assert centimorgans is not None
    aligned = align(open_store(job.store).named(job.sample_ids), variants)
    calls, chromosomes = pack(aligned.calls), variants["contig"].factorize()[0]
    given = None if aligned.phase is None else GivenPhase.from_alleles(aligned.phase)
    phased = phase(calls, haplotypes, chromosomes, centimorgans, job.left_out, given)
    first = unpack_haplotypes(phased[:, 0::2], len(variants))

    snps = genome_coordinates(variants["contig"], variants["position"])
    for person, segments in enumerate(job.segments):
        own, start = aligned.calls[:, person], first[:, person]
        from_file = aligned.phase is not None and bool((aligned.phase[own == 1, person] >= 0).all())
        if from_file and aligned.phase is not None:
            start = np.where(own == 1, aligned.phase[:, person], start)
        region = pd.Index(panel.regions["region"]).get_indexer(segments["region"])
        by_region = loaded.without(job.left_out[person].tolist()).frequencies
        sides = by_region[np.arange(len(snps)), region[covering_segments(segments, snps)]]
        first[:, person] = orient(own, start, sides, chromosomes, centimorgans, from_file=from_file)
    return calls, pack(first)


def _genotypes(
    variants: pd.DataFrame, sample_ids: list[str], calls: Bits, first: Bits
) -> Genotypes:
    """Present packed calls and alleles as a lazy dataset, at the SNPs that anyone has a call at."""
    anyone = np.bitwise_or.reduce(calls, axis=0, keepdims=True)
    called = np.flatnonzero(unpack(anyone, len(variants))[:, 0] >= 0)

    def lazy(bits: Bits) -> LazyArray:
        def read(rows: slice, samples: slice) -> Calls:
            snps = called[rows]
            words = slice(snps[0] // WORD, snps[-1] // WORD + 1)
            snps = snps - words.start * WORD
            return np.asarray(unpack(bits[samples, :, words], int(snps[-1]) + 1).take(snps, axis=0))

        return LazyArray(read, (len(called), len(sample_ids)))

    samples = pd.DataFrame({"sample_id": sample_ids, "sex": ""})
    kept = variants.iloc[called].reset_index(drop=True)
    return Genotypes(kept, samples, lazy(calls), phase=lazy(first))


def _local_ancestry(
    segments: Sequence[pd.DataFrame], variants: pd.DataFrame, ancestries: pd.Series
) -> LocalAncestry:
    """`ancestries` is the panel's column `region` or `continent`, and numbers the codes."""
    table, names = pd.concat(segments), pd.Index(ancestries.unique())
    person = np.repeat(np.arange(len(segments)), [len(own) for own in segments])
    snps = genome_coordinates(variants["contig"], variants["position"])
    starts, ends = segment_bounds(table)
    return LocalAncestry(
        list(names),
        2 * person + table["side"].to_numpy() - 1,
        np.searchsorted(snps, starts),
        np.searchsorted(snps, ends, "right"),
        names.get_indexer(table[ancestries.name]),
    )
