"""Merging a panel's sources into one set of packed calls, on the SNPs that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Flags, Floats, Integers, spans
from pipeline.errors import InputError
from pipeline.execution.stages import Stages
from pipeline.files import atomic
from pipeline.genotypes.align import align, usable_variants
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.packed import pack
from pipeline.genotypes.sources import source_files
from pipeline.genotypes.store import open_store, write_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.bits import BitFiles, save_bits
from pipeline.panel.inputs import GenotypeFiles, Inputs
from pipeline.panel.record import Removal, RemovalLog
from pipeline.panel.refinement import CALLS_PER_TASK, Candidates, keep_snps
from pipeline.panel.snp_list import require_shared, wanted_snps
from pipeline.relatedness.estimators import DUPLICATE
from pipeline.relatedness.sharing import count_sharing

# Formats from which a task can read some samples without parsing the rest.
_READ_IN_PLACE = {".bed", ".pgen"}


@dataclass(frozen=True)
class OpenedSource:
    """A source from which any task can cheaply read some samples.

    Attributes:
        store: A Zarr copy, made if the source's format has to be parsed whole.
        variants: The number of variants in the source.
        usable: A Feather file of its autosomal, biallelic SNPs.
    """

    files: GenotypeFiles
    store: Path | None
    sample_ids: list[str]
    variants: int
    usable: Path

    def genotypes(self) -> Genotypes:
        """Open the source's genotypes lazily."""
        if self.store:
            return open_store(self.store)
        return self.files.read()


def open_sources(stages: Stages, inputs: Inputs, scratch: Path) -> list[OpenedSource]:
    """Open each source in a task of its own. Any copies go into the folder `scratch`."""
    jobs = [(files, scratch / f"source-{n}") for n, files in enumerate(inputs.sources)]
    return stages.map("read", _open_source, jobs)


def _open_source(job: tuple[GenotypeFiles, Path]) -> OpenedSource:
    files, stem = job
    genotypes = files.read()
    usable = genotypes.variants.iloc[usable_variants(genotypes.variants)]
    usable.reset_index(drop=True).to_feather(stem.with_suffix(".feather"))
    store = None
    endings = {path.suffix for path in source_files(files.genotypes)}
    if isinstance(genotypes.calls, np.ndarray) or not endings & _READ_IN_PLACE:
        with atomic(store := stem.with_suffix(".zarr")) as draft:
            write_store(genotypes, draft)
    ids = list(genotypes.samples["sample_id"])
    return OpenedSource(files, store, ids, len(genotypes.variants), stem.with_suffix(".feather"))


type _Part = tuple[OpenedSource, Integers, Path]
"""Some columns of a source, and the file for their packed calls."""


def merge_sources(
    stages: Stages,
    sources: Sequence[OpenedSource],
    removals: RemovalLog,
    regions: pd.DataFrame,
    inputs: Inputs,
    min_snps: int,
) -> Candidates:
    """Align the admitted samples to the first source's SNPs, and keep those that all sources call.

    The first source determines the SNPs' names, genome build and strand.

    Raises:
        InputError: A source or a SNP list leaves fewer than `min_snps`.
    """
    first = sources[0]
    usable, named = pd.read_feather(first.usable), first.files.genotypes
    variants = wanted_snps(usable, first.variants, named, inputs, removals, min_snps)
    variants = variants.reset_index(drop=True)
    target = first.usable.with_name("target.feather")
    frequencies = {"frequency": _rough_frequencies(first, variants)} if sources[1:] else {}
    variants.assign(**frequencies).to_feather(target)

    samples = removals.kept.reset_index(drop=True)
    parts: list[_Part] = []
    part_source = []
    for number, members in samples.groupby("source"):
        source, columns = sources[number - 1], members["column"].to_numpy()
        size = CHUNK_SAMPLES * max(1, CALLS_PER_TASK // (CHUNK_SAMPLES * len(variants)))
        for rows in spans(len(columns), size):
            parts.append((source, columns[rows], target.with_name(f"merged-{len(parts)}.npy")))
            part_source.append(number)
    called, phased = map(
        np.array, zip(*stages.map("merge", _align_part, parts, target), strict=True)
    )

    shared = np.ones(len(variants), np.bool_)
    for number in dict.fromkeys(part_source):
        shared &= called[np.equal(part_source, number)].any(axis=0)
        if number > 1:
            others = "the sources before it" if number > 2 else first.files.genotypes
            require_shared(int(shared.sum()), min_snps, sources[number - 1].files.genotypes, others)
    if not shared.any():
        raise InputError(f"{first.files.genotypes}: the labelled samples have no calls; check it")
    rule = "Absent from a source, never called in it, or with alleles that cannot be matched."
    removals.remove_snps("Shared SNPs", Removal.NOT_SHARED, rule, int((~shared).sum()))
    sizes = [len(columns) for _, columns, _ in parts]
    bits = BitFiles.of([path for *_, path in parts], sizes, len(variants))
    phase = None
    if phased.any():
        phase = replace(bits, paths=tuple(map(_phase_file, bits.paths)))
        for path, size in compress(zip(phase.paths, sizes, strict=True), ~phased):
            save_bits(np.zeros((size, *bits.shape[1:]), np.uint64), path)
    return keep_snps(stages, Candidates(variants, samples, regions, bits, phase), shared)


def _rough_frequencies(first: OpenedSource, variants: pd.DataFrame) -> Floats:
    """Among the first source's first people: enough to show a SNP that is on the other strand."""
    calls = align(first.genotypes().select(slice(CHUNK_SAMPLES)), variants).calls
    called = np.count_nonzero(calls >= 0, axis=1)
    return np.asarray((calls.clip(0).sum(axis=1) + 0.5) / (2 * called + 1))


def _align_part(part: _Part, target: Path) -> tuple[Flags, bool]:
    """Save some samples' aligned calls and any phase.

    Returns:
        The SNPs that any of them is called at, and whether they have a phase.
    """
    source, columns, path = part
    variants = pd.read_feather(target)
    frequencies = variants["frequency"].to_numpy() if "frequency" in variants else None
    aligned = align(source.genotypes().select(columns), variants, frequencies)
    if aligned.refusals:
        sample_id, cause = next(iter(aligned.refusals.items()))
        raise InputError(f"{source.files.genotypes}, sample {sample_id}: {cause}")
    save_bits(pack(aligned.calls), path)
    if aligned.phase is not None:
        save_bits(pack(aligned.phase + aligned.phase), _phase_file(path))
    return aligned.calls.max(axis=1) >= 0, aligned.phase is not None


def _phase_file(calls: Path) -> Path:
    return calls.with_suffix(".phase.npy")


def remove_repeated_samples(candidates: Candidates, removals: RemovalLog) -> Candidates:
    """Remove samples that an earlier source has with the same ID, region and genotypes."""
    explanations = {}
    for people in candidates.groups("typed_id", "region"):
        for earlier, later in combinations(people, 2):
            first, second = candidates.bits.select(np.array([earlier, later])).load()[:, None]
            if count_sharing(first, second).king.item() >= DUPLICATE:
                source = candidates.samples["source"][earlier]
                explanations[candidates.ids[later]] = (
                    f"The same ID and genotypes as in source {source}."
                )
    if not explanations:
        return candidates
    rule = "The same person, under the same ID and region, is in an earlier source."
    return candidates.without(
        removals.remove_samples("Repeated samples", Removal.DUPLICATE, rule, explanations)
    )
