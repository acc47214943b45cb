"""Several sources to one set of packed calls, on the SNPs that they share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pipeline.arrays import Flags, Integers, spans
from pipeline.errors import InputError
from pipeline.execution.stages import Stages
from pipeline.files import atomic
from pipeline.genotypes.align import align, usable_variants
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.detect import GENOTYPE_KINDS, detect
from pipeline.genotypes.formats.names import set_of, split_ending
from pipeline.genotypes.matching import NOWHERE, snp_names, snp_places
from pipeline.genotypes.packed import pack
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import source_files
from pipeline.genotypes.store import open_store, write_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.bits import BitFiles, save_bits
from pipeline.panel.inputs import GenotypeFiles, Inputs
from pipeline.panel.record import Decisions
from pipeline.panel.refinement import Pool, keep_snps
from pipeline.relatedness.estimators import DUPLICATE
from pipeline.relatedness.sharing import count_sharing
from pipeline.tables import MAX_BYTES


def listed_snps(path: Path, variants: pd.DataFrame) -> Flags:
    """Which `variants` are on the array.

    `path` is any genotypes from that array, which match as a plate would. Or it is text in which
    SNPs are named, by ID or as `1:69761`, such as a plain list or a .bim file on its own.
    """
    calls_ending = set_of(path)
    in_set = calls_ending and Path(f"{split_ending(path)[0]}{calls_ending}").exists()
    if in_set or detect(path) in GENOTYPE_KINDS:
        return _alignable(read_genotypes(path).variants, variants)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a list may have at most {MAX_BYTES >> 20} MiB; keep only names")
    words = set(re.findall(r"[^\s,;\"]+", path.read_text(encoding="utf-8-sig", errors="replace")))
    listed = pd.DataFrame({"id": list(words), "contig": "0"}, dtype=str).assign(position=0)
    named = pc.is_in(snp_names(variants), snp_names(listed), skip_nulls=True)
    places = snp_places(listed)
    return np.asarray(np.asarray(named) | np.isin(snp_places(variants), places[places != NOWHERE]))


def _alignable(probes: pd.DataFrame, variants: pd.DataFrame) -> Flags:
    # People with each possible call: one of them shows any SNP that alignment can use.
    calls = np.tile(np.arange(3, dtype=np.int8), (len(probes), 1))
    people = pd.DataFrame({"sample_id": list("012"), "sex": ""})
    return np.asarray(align(Genotypes(probes, people, calls), variants).calls.max(axis=1) >= 0)


_READ_IN_PLACE = {".bed", ".pgen"}


@dataclass(frozen=True)
class OpenedSource:
    """A source from which any task can cheaply read some people.

    Attributes:
        store: A copy, made if the format has to be parsed whole.
        usable: A file of the variants that are fit for a panel.
    """

    files: GenotypeFiles
    store: Path | None
    sample_ids: list[str]
    variants: int
    usable: Path

    def genotypes(self) -> Genotypes:
        if self.store:
            return open_store(self.store)
        return read_genotypes(self.files.genotypes, self.files.manifest)


def open_sources(stages: Stages, inputs: Inputs, scratch: Path) -> list[OpenedSource]:
    jobs = [(files, scratch / f"source-{n}") for n, files in enumerate(inputs.sources)]
    return stages.map("read", _open_source, jobs)


def _open_source(job: tuple[GenotypeFiles, Path]) -> OpenedSource:
    files, stem = job
    genotypes = read_genotypes(files.genotypes, files.manifest)
    usable = genotypes.variants.iloc[usable_variants(genotypes.variants)]
    usable.reset_index(drop=True).to_feather(stem.with_suffix(".feather"))
    store = None
    endings = {path.suffix for path in source_files(files.genotypes)}
    if isinstance(genotypes.calls, np.ndarray) or not endings & _READ_IN_PLACE:
        with atomic(store := stem.with_suffix(".zarr")) as draft:
            write_store(genotypes, draft)
    ids = list(genotypes.samples["sample_id"])
    return OpenedSource(files, store, ids, len(genotypes.variants), stem.with_suffix(".feather"))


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
