"""Genotype QC of a panel's candidates: sample call rate, SNP filters and LD thinning.

Each task takes every sample at a block of SNPs. The statistics are in `pipeline.qc.snps`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.arrays import Calls, Flags, Floats, Integers, spans
from pipeline.errors import InputError
from pipeline.genotypes.packed import WORD, unpack
from pipeline.panel.bits import BitFiles
from pipeline.panel.record import Removal
from pipeline.panel.refinement import Refinement, keep_snps
from pipeline.panel.settings import PanelThresholds
from pipeline.panel.thinning import Thinning
from pipeline.qc.metrics import is_pseudo_haploid
from pipeline.qc.snps import (
    Covariation,
    count_genotypes,
    hardy_weinberg_p,
    minor_allele_frequency,
    poorly_called,
)

# A task's size: about this many calls, within these limits on its 64-SNP words.
_BLOCK_CALLS = 2**25
_BLOCK_WORDS = (16, 256)
# Dead probes must not lower the samples' call rates. A probe works if it has this share of the
# calls of its source's best SNPs, taken at a high quantile so that failed samples do not matter.
_WORKING_SNP_CALL_RATE = 0.9
_BEST_SNP_QUANTILE = 0.95

type _Groups = Sequence[Integers]


@dataclass(frozen=True)
class _SnpBlock:
    """Consecutive SNPs, starting on a word boundary of the packed calls."""

    bits: BitFiles
    snps: slice

    def read(self, overlap: int = 0) -> Callable[[Integers], Calls]:
        """Read the block and `overlap` more SNPs. Return a function from rows to their calls."""
        start, stop = self.snps.start, min(self.snps.stop + overlap, self.bits.snps)
        bits = self.bits[:, :, start // WORD : -(-stop // WORD)]
        return lambda rows: unpack(bits[rows], stop - start)


def _snp_blocks(bits: BitFiles) -> Iterator[_SnpBlock]:
    words = int(np.clip(_BLOCK_CALLS // (WORD * bits.shape[0]), *_BLOCK_WORDS))
    return (_SnpBlock(bits, snps) for snps in spans(bits.snps, words * WORD))


def filter_samples(state: Refinement) -> None:
    """Remove samples with a low call rate, and pseudo-haploid samples."""
    candidates, least = state.candidates, state.thresholds.sample_call_rate
    tallies = state.stages.map(
        "call-rate", _count_calls, _snp_blocks(candidates.bits), candidates.groups("source")
    )
    working, called, heterozygous = np.sum(tallies, axis=0)
    rates = dict(zip(candidates.ids, called / working, strict=True))
    state.removals.call_rates |= rates
    explanations = {
        sample_id: f"Call rate {rate:.4f} is under {least:g}."
        for sample_id, rate in rates.items()
        if rate < least
    }
    state.remove("Sample call rate", Removal.CALL_RATE, f"Call rate under {least:g}.", explanations)
    if len(haploid := candidates.ids[is_pseudo_haploid(called, heterozygous)]):
        rule = "Next to no heterozygous calls, which would make sound SNPs fail Hardy-Weinberg."
        state.remove(
            "Pseudo-haploid samples", Removal.PSEUDO_HAPLOID, rule, dict.fromkeys(haploid, rule)
        )


def _count_calls(block: _SnpBlock, sources: _Groups) -> Integers:
    """Count each sample's working SNPs, calls and heterozygous calls; shaped (3, samples)."""
    calls_of, tally = block.read(), np.empty((3, block.bits.shape[0]), np.int64)
    for rows in sources:
        calls = calls_of(rows)
        called = (calls >= 0).sum(axis=1, dtype=np.int32)
        working = ~poorly_called(
            called, int(np.quantile(called, _BEST_SNP_QUANTILE)), _WORKING_SNP_CALL_RATE
        )
        tally[0, rows] = working.sum()
        for row, counted in ((1, calls >= 0), (2, calls == 1)):
            tally[row, rows] = (counted & working[:, None]).sum(axis=0, dtype=np.int32)
    return tally


def filter_snps(state: Refinement) -> Floats:
    """Remove SNPs by call rate, minor allele frequency and the Hardy-Weinberg exact test.

    Returns:
        Each remaining SNP's minor allele frequency, averaged over the regions.

    Raises:
        InputError: The filters leave under half of the SNPs, and under `min_shared_snps`.
    """
    candidates, limits = state.candidates, state.thresholds
    groups = candidates.groups("source"), candidates.groups("region"), candidates.populations
    blocks = _snp_blocks(candidates.bits)
    results = state.stages.map("snp-qc", _snp_statistics, blocks, *groups, limits)
    low_call_rate, max_maf, min_p, mean_maf = map(np.concatenate, zip(*results, strict=True))
    kept = np.ones(len(candidates.variants), np.bool_)

    def remove(step: str, reason: Removal, rule: str, failed: Flags) -> None:
        state.removals.remove_snps(step, reason, rule, int((kept & failed).sum()))
        kept[failed] = False
        if kept.sum() < min(limits.min_shared_snps, len(kept) / 2):
            raise InputError(
                f"only {kept.sum():,} of {len(kept):,} SNPs are left after the step "
                f"{step!r}; check the sources, or relax that threshold under qc"
            )

    rule = f"Call rate under {limits.snp_call_rate:g} in a source."
    remove("SNP call rate", Removal.CALL_RATE, rule, low_call_rate)
    rule = f"Minor allele frequency under {limits.minor_allele_frequency:g} in every region."
    remove("Rare SNPs", Removal.RARE, rule, max_maf < limits.minor_allele_frequency)
    rule = f"Exact p under {limits.hardy_weinberg_p:g} in a population."
    remove("Hardy-Weinberg", Removal.HARDY_WEINBERG, rule, min_p < limits.hardy_weinberg_p)
    state.candidates = keep_snps(state.stages, candidates, kept)
    return np.asarray(mean_maf[kept])


def _snp_statistics(
    block: _SnpBlock,
    sources: _Groups,
    regions: _Groups,
    populations: _Groups,
    limits: PanelThresholds,
) -> tuple[Flags, Floats, Floats, Floats]:
    """Return, per SNP: low call rate, highest regional MAF, least Hardy-Weinberg p, mean MAF."""
    calls_of = block.read()
    counts: dict[bytes, Integers] = {}

    def count(rows: Integers) -> Integers:
        # Most regions are a single population.
        if (key := rows.tobytes()) not in counts:
            counts[key] = count_genotypes(calls_of(rows))
        return counts[key]

    poor = [
        poorly_called(count(rows).sum(axis=1), len(rows), limits.snp_call_rate) for rows in sources
    ]
    frequencies = np.array([minor_allele_frequency(count(rows)) for rows in regions])
    p_values = [hardy_weinberg_p(count(rows)) for rows in populations]
    return (
        np.any(poor, axis=0),
        frequencies.max(axis=0),
        np.min(p_values, axis=0),
        frequencies.mean(axis=0),
    )


def thin_snps(state: Refinement, priority: Floats) -> Thinning:
    """Find the linked SNPs, and go on with a subset that prefers those of higher `priority`."""
    candidates, limits = state.candidates, state.thresholds
    continents: dict[str, list[Integers]] = {}
    for rows in candidates.populations:
        continents.setdefault(candidates.samples["continent"][rows[0]], []).append(rows)
    parts = state.stages.map(
        "thin", _linked, _snp_blocks(candidates.bits), list(continents.values()), limits
    )
    linked = np.concatenate(parts)
    contigs = candidates.variants["contig"].factorize()[0]
    for step in range(1, min(limits.ld_window, len(contigs))):
        linked[:-step, step - 1] &= contigs[:-step] == contigs[step:]
    thinning = Thinning.of(linked, priority)
    rule = (
        f"In a window of {limits.ld_window} SNPs, r-squared with a kept SNP over {limits.ld_r2:g} "
        f"within populations, or over {limits.ld_continent_r2:g} within those of one continent. "
        f"The panel keeps them all; the later steps use the {len(thinning.usual):,} that are left."
    )
    state.removals.remove_snps("LD thinning", Removal.LINKAGE, rule, 0)
    wanted = np.isin(np.arange(len(linked)), thinning.usual)
    state.candidates = keep_snps(state.stages, replace(candidates, phase=None), wanted)
    return thinning


def _linked(block: _SnpBlock, continents: Sequence[_Groups], limits: PanelThresholds) -> Flags:
    """Flag the block's pairs of SNPs that are in LD overall, or in any one continent."""
    calls_of = block.read(overlap=limits.ld_window - 1)
    parts = [Covariation.within(map(calls_of, rows), limits.ld_window) for rows in continents]
    linked = Covariation.pooled(parts).linked(limits.ld_r2)
    for part in parts:
        linked |= part.linked(max(limits.ld_r2, limits.ld_continent_r2))
    return linked[: block.snps.stop - block.snps.start]
