"""Several sources to one set of packed calls, on the SNPs that they share."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Flags, Integers, spans
from pipeline.errors import InputError
from pipeline.execution.stages import Stages
from pipeline.genotypes.align import align
from pipeline.genotypes.packed import pack
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.bits import BitFiles, save_bits
from pipeline.panel.build.inputs import Inputs
from pipeline.panel.build.selection import keep_snps
from pipeline.panel.build.sources import OpenedSource
from pipeline.panel.decisions import Decisions
from pipeline.panel.pool import Pool
from pipeline.panel.snp_list import listed_snps
from pipeline.relatedness.estimators import DUPLICATE
from pipeline.relatedness.sharing import count_sharing

# Calls that one task aligns. Alignment holds about five bytes for each.
_PART_CALLS = 2**27


type _Part = tuple[OpenedSource, Integers, Path]
"""Some columns of a source, and the file for their packed calls."""


def merge_sources(
    stages: Stages,
    sources: Sequence[OpenedSource],
    decisions: Decisions,
    regions: pd.DataFrame,
    inputs: Inputs,
    floor: int,
) -> Pool:
    """Align the admitted people to the first source's SNPs, and keep those that all sources call.

    The first source settles the SNPs' names, genome build and strand.
    """
    first = sources[0]
    variants = _wanted_snps(first, inputs, decisions, floor)
    target = first.usable.with_name("target.feather")
    variants.to_feather(target)

    samples = decisions.kept.reset_index(drop=True)
    parts: list[_Part] = []
    part_source = []
    for number, members in samples.groupby("source"):
        source, columns = sources[number - 1], members["column"].to_numpy()
        size = CHUNK_SAMPLES * max(1, _PART_CALLS // (CHUNK_SAMPLES * len(variants)))
        for rows in spans(len(columns), size):
            parts.append((source, columns[rows], target.with_name(f"merged-{len(parts)}.npy")))
            part_source.append(number)
    called = np.array(stages.map("merge", _align_part, parts, target))

    shared = np.ones(len(variants), np.bool_)
    for number in dict.fromkeys(part_source):
        shared &= called[np.equal(part_source, number)].any(axis=0)
        if number > 1:
            others = "the sources before it" if number > 2 else first.files.genotypes
            _require(int(shared.sum()), floor, sources[number - 1].files.genotypes, others)
    if not shared.any():
        raise InputError(f"{first.files.genotypes}: the labelled samples have no calls; check it")
    rule = "Absent from a source, never called in it, or with alleles that cannot be matched."
    decisions.remove_snps("Shared SNPs", "not_shared", rule, int((~shared).sum()))
    sizes = [len(columns) for _, columns, _ in parts]
    bits = BitFiles.of([path for *_, path in parts], sizes, len(variants))
    return keep_snps(stages, Pool(variants, samples, regions, bits), shared)


def _wanted_snps(
    first: OpenedSource, inputs: Inputs, decisions: Decisions, floor: int
) -> pd.DataFrame:
    """The first source's usable SNPs, as far as the lists in the settings allow them."""
    variants = pd.read_feather(first.usable)
    if variants.empty:
        raise InputError(
            f"{first.files.genotypes}: has no autosomal SNP with two known alleles; check that it "
            "gives chromosomes and allele letters, or name its manifest"
        )
    rule = "Not autosomal, without two known alleles, or a repeated probe."
    decisions.remove_snps("Usable SNPs", "unusable", rule, first.variants - len(variants))
    if snp_list := inputs.snps:
        listed = listed_snps(snp_list, variants)
        _require(int(listed.sum()), min(floor, len(variants)), first.files.genotypes, snp_list)
        decisions.remove_snps("SNP list", "not_listed", "Not in the list.", int((~listed).sum()))
        variants = variants[listed].reset_index(drop=True)
    if inputs.exclude_snps:
        listed = listed_snps(inputs.exclude_snps, variants)
        if listed.all():
            raise InputError(f"{inputs.exclude_snps}: excludes every SNP; list only the poor ones")
        decisions.remove_snps("Excluded SNPs", "excluded", "In exclude_snps.", int(listed.sum()))
        variants = variants[~listed].reset_index(drop=True)
    return variants


def _require(shared: int, floor: int, source: Path, other: object) -> None:
    if shared < floor:
        raise InputError(
            f"{source}: shares {shared:,} usable SNPs with {other}, and a panel needs {floor:,}; "
            "give both rsIDs or the same genome build, or leave one out"
        )


def _align_part(part: _Part, target: Path) -> Flags:
    """Save some people's aligned calls, and say which SNPs any of them has a call at."""
    source, columns, path = part
    aligned = align(source.genotypes().select(columns), pd.read_feather(target))
    if aligned.refusals:
        sample_id, cause = next(iter(aligned.refusals.items()))
        raise InputError(f"{source.files.genotypes}, sample {sample_id}: {cause}")
    save_bits(pack(aligned.calls), path)
    return np.asarray(aligned.calls.max(axis=1) >= 0)


def remove_repeats(pool: Pool, decisions: Decisions) -> Pool:
    """Count once anyone whom several sources give with the same ID, region and genotypes."""
    why = {}
    for people in pool.groups("typed_id", "region"):
        for earlier, later in combinations(people, 2):
            first, second = pool.bits.select(np.array([earlier, later])).load()[:, None]
            if count_sharing(first, second).king.item() >= DUPLICATE:
                source = pool.samples["source"][earlier]
                why[pool.ids[later]] = f"The same ID and genotypes as in source {source}."
    if not why:
        return pool
    rule = "The same person, under the same ID and region, is in an earlier source."
    return pool.without(decisions.remove_samples("Repeated samples", "duplicate", rule, why))
