"""The steps that go through everyone's calls a stretch of genome at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Calls, Flags, Floats, Integers, spans
from pipeline.errors import InputError
from pipeline.genotypes.packed import WORD, unpack
from pipeline.panel.bits import BitFiles
from pipeline.panel.refinement import Refinement, keep_snps
from pipeline.panel.settings import PanelThresholds
from pipeline.qc.metrics import is_pseudo_haploid
from pipeline.qc.snps import (
    Covariation,
    count_genotypes,
    hardy_weinberg_p,
    minor_allele_frequency,
    poorly_called,
    thin,
)

_STRETCH_CALLS = 2**25
_STRETCH_WORDS = (16, 256)
# A SNP with under this share of the calls of its source's best SNPs is at fault, not the people.
_WORKING_SNP = 0.9
_BEST_SNPS = 0.95

type _Groups = Sequence[Integers]


@dataclass(frozen=True)
class _Stretch:
    """Consecutive SNPs, from the start of a word."""

    bits: BitFiles
    snps: slice

    def read(self, beyond: int = 0) -> Callable[[Integers], Calls]:
        """A function that gives any people's calls here, and at so many SNPs `beyond`."""
        start, stop = self.snps.start, min(self.snps.stop + beyond, self.bits.snps)
        bits = self.bits[:, :, start // WORD : -(-stop // WORD)]
        return lambda people: unpack(bits[people], stop - start)


def _stretches(bits: BitFiles) -> Iterator[_Stretch]:
    words = int(np.clip(_STRETCH_CALLS // (WORD * bits.shape[0]), *_STRETCH_WORDS))
    return (_Stretch(bits, snps) for snps in spans(bits.snps, words * WORD))


def remove_poorly_called_samples(work: Refinement) -> None:
    """Remove samples with few calls, and those whose calls each show only one allele."""
    pool, least = work.pool, work.thresholds.sample_call_rate
    tallies = work.stages.map("call-rate", _tally, _stretches(pool.bits), pool.groups("source"))
    tried, called, heterozygous = np.sum(tallies, axis=0)
    rates = dict(zip(pool.ids, called / tried, strict=True))
    work.decisions.call_rates |= rates
    why = {
        sample_id: f"Call rate {rate:.4f} is under {least:g}."
        for sample_id, rate in rates.items()
        if rate < least
    }
    work.remove("Sample call rate", "call_rate", f"Call rate under {least:g}.", why)
    if len(haploid := pool.ids[is_pseudo_haploid(called, heterozygous)]):
        rule = "Next to no heterozygous calls, which would make sound SNPs fail Hardy-Weinberg."
        work.remove("Pseudo-haploid samples", "pseudo_haploid", rule, dict.fromkeys(haploid, rule))


def _tally(stretch: _Stretch, sources: _Groups) -> Integers:
    """For each person: the SNPs that work in their source, and their calls and heterozygotes."""
    calls_of, tally = stretch.read(), np.empty((3, stretch.bits.shape[0]), np.int64)
    for people in sources:
        calls = calls_of(people)
        called = (calls >= 0).sum(axis=1, dtype=np.int32)
        working = ~poorly_called(called, int(np.quantile(called, _BEST_SNPS)), _WORKING_SNP)
        tally[0, people] = working.sum()
        for row, counted in ((1, calls >= 0), (2, calls == 1)):
            tally[row, people] = (counted & working[:, None]).sum(axis=0, dtype=np.int32)
    return tally


def remove_poor_snps(work: Refinement) -> None:
    """Remove SNPs for their call rate, their rarity and Hardy-Weinberg, and then thin the rest."""
    pool, limits = work.pool, work.thresholds
    groups = pool.groups("source"), pool.groups("region"), pool.populations
    results = work.stages.map("snp-qc", _check_snps, _stretches(pool.bits), *groups, limits)
    poor, highest, p_value, mean = (np.concatenate(column) for column in zip(*results, strict=True))
    wanted = np.ones(len(pool.variants), np.bool_)
    least, rare = limits.snp_call_rate, limits.minor_allele_frequency
    unlikely = limits.hardy_weinberg_p
    failures = {"call_rate": poor, "rare": highest < rare, "hardy_weinberg": p_value < unlikely}
    for step, reason, rule in (
        ("SNP call rate", "call_rate", f"Call rate under {least:g} in a source."),
        ("Rare SNPs", "rare", f"Minor allele frequency under {rare:g} in every region."),
        ("Hardy-Weinberg", "hardy_weinberg", f"Exact p under {unlikely:g} in a population."),
    ):
        work.decisions.remove_snps(step, reason, rule, int((wanted & failures[reason]).sum()))
        wanted &= ~failures[reason]
        if wanted.sum() < min(limits.min_shared_snps, len(wanted) / 2):
            raise InputError(
                f"only {wanted.sum():,} of {len(wanted):,} SNPs are left after the step "
                f"{step!r}; check the sources, or relax that threshold under qc"
            )
    work.pool = keep_snps(work.stages, pool, wanted)
    _thin(work, priority=mean[wanted])


def _check_snps(
    stretch: _Stretch,
    sources: _Groups,
    regions: _Groups,
    populations: _Groups,
    limits: PanelThresholds,
) -> tuple[Flags, Floats, Floats, Floats]:
    """Poor call rate; the regions' highest minor allele frequency; the least p; their mean."""
    calls_of = stretch.read()
    counts: dict[bytes, Integers] = {}

    def count(people: Integers) -> Integers:
        # Most regions are a single population.
        if (key := people.tobytes()) not in counts:
            counts[key] = count_genotypes(calls_of(people))
        return counts[key]

    poor = [
        poorly_called(count(people).sum(axis=1), len(people), limits.snp_call_rate)
        for people in sources
    ]
    frequencies = np.array([minor_allele_frequency(count(people)) for people in regions])
    p_values = [hardy_weinberg_p(count(people)) for people in populations]
    return (
        np.any(poor, axis=0),
        frequencies.max(axis=0),
        np.min(p_values, axis=0),
        frequencies.mean(axis=0),
    )


def _thin(work: Refinement, priority: Floats) -> None:
    pool, limits = work.pool, work.thresholds
    continents: dict[str, list[Integers]] = {}
    for people in pool.populations:
        continents.setdefault(pool.samples["continent"][people[0]], []).append(people)
    parts = work.stages.map(
        "thin", _linked, _stretches(pool.bits), list(continents.values()), limits
    )
    linked = np.concatenate(parts)
    contigs = pool.variants["contig"].factorize()[0]
    for step in range(1, min(limits.ld_window, len(contigs))):
        linked[:-step, step - 1] &= contigs[:-step] == contigs[step:]
    wanted = thin(linked, priority)
    rule = (
        f"In a window of {limits.ld_window} SNPs, r-squared with a kept SNP over {limits.ld_r2:g} "
        f"within populations, or over {limits.ld_continent_r2:g} within those of one continent."
    )
    work.decisions.remove_snps("LD thinning", "linkage", rule, int((~wanted).sum()))
    work.pool = keep_snps(work.stages, pool, wanted)


def _linked(stretch: _Stretch, continents: Sequence[_Groups], limits: PanelThresholds) -> Flags:
    calls_of = stretch.read(beyond=limits.ld_window - 1)
    parts = [Covariation.within(map(calls_of, people), limits.ld_window) for people in continents]
    linked = Covariation.pooled(parts).linked(limits.ld_r2)
    for part in parts:
        linked |= part.linked(max(limits.ld_r2, limits.ld_continent_r2))
    return linked[: stretch.snps.stop - stretch.snps.start]
