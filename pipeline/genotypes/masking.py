"""Honouring what a file says about its own calls: filters, depth, quality and likelihoods.

VCF, VCF Zarr, PLINK 2 and Beagle files all come here, so that one rule serves them. The limits are
the field's customary ones, and were not tuned on any data.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.genotypes.dataset import (
    ABSENT,
    HIGHEST_PL,
    HIGHEST_QUALITY,
    MISSING,
    NO_QUALITY,
    UNPHASED,
    Masked,
)

LEAST_QUALITY = 20
"""GQ: one chance in a hundred that the call is wrong."""
LEAST_DEPTH = 7
"""The reads that a homozygote needs for that quality. Heterozygotes reach it with fewer, and are
held to the same depth so that masking does not leave an excess of them."""
LEAST_PROBABILITY = 0.9
"""Of an imputed call. For a dosage this is PLINK 2's rule: within 0.1 of a whole number."""
LEAST_R2 = 0.3
"""The imputation quality below which Minimac's authors advise dropping a site."""
LEAST_GENCALL = 0.15
"""GenomeStudio's no-call threshold for Infinium arrays."""
_BASE_ERROR = 0.01
"""The error rate of a read, where likelihoods must be made from allele depths."""

NOT_CALLED = -3
"""Among the calls given to `mask_calls`: the record has no GT, so its likelihoods decide."""
HAPLOID = -2
"""Among the phases given to it: the call has one allele."""

R2_KEYS = ("R2", "DR2", "INFO", "INFO_SCORE")
"""Imputation quality in INFO, as Minimac, Beagle, IMPUTE or GLIMPSE, and STITCH name it."""
KEYS = {
    "GQ": ("GQ", "RGQ", "GQX"),
    "DP": ("MIN_DP", "DP"),
    "GC": ("IGC", "GS"),
    "PS": ("PS",),
    "DS": ("DS",),
    "HDS": ("HDS",),
    "GP": ("GP",),
    "PL": ("PL",),
    "GL": ("GL",),
    "AD": ("AD",),
}
"""Each kind of evidence, and the FORMAT keys that give it, best first. GC is a GenCall score."""

# Minimac 3 marks typed sites in FILTER, and DeepVariant its reference calls.
_NO_FAULT = {"", ".", "0", "PASS", "GENOTYPED", "GENOTYPED_ONLY", "REFCALL"}
# These say only that the reads are few, and fall mostly on alternate alleles. They are GATK's,
# DRAGEN's and Strelka's.
_FEW_READS = {"LOWQUAL", "DRAGENHARDQUAL", "DRAGENSNPHARDQUAL", "LOWDEPTH", "LOWGQ", "LOWGQX"}


class Verdict(IntEnum):
    """What a site's FILTER amounts to."""

    PASSED = 0
    FAILED = 1
    NO_VARIANT = 2
    """GATK's LowQual doubts only that the site varies, which is no fault where nobody does."""
    FEW_READS = 3
    """Under this and `NO_VARIANT`, the likelihoods of a shallow call still hold."""


def filter_verdict(text: str) -> Verdict:
    """Judge a FILTER value.

    >>> [filter_verdict(text).name for text in ("PASS;GENOTYPED", "q10", "LowQual", "LowGQ")]
    ['PASSED', 'FAILED', 'NO_VARIANT', 'FEW_READS']
    """
    faults = set(re.split("[;,]", text.upper())) - _NO_FAULT
    if faults and faults <= _FEW_READS:
        return Verdict.NO_VARIANT if faults == {"LOWQUAL"} else Verdict.FEW_READS
    return Verdict(bool(faults))


@dataclass(frozen=True)
class Evidence:
    """What a file says about a block of biallelic rows. NaN is a value that it does not give.

    Attributes:
        numbers: For a key of `KEYS`, its values shaped (rows, samples), or None. GP, PL and GL
            have a first axis for 0, 1 and 2 copies, AD has one for `ref` and `alt`, and HDS
            one for the two haplotypes.
        verdicts: Each row's `Verdict`.
        r2: Each row's imputation quality.
        filtered: The calls that failed a filter of their own, as in FORMAT/FT.
    """

    numbers: Callable[[str], Floats | None]
    verdicts: Integers | None = None
    r2: Floats | None = None
    filtered: Flags | None = None


def allele_columns(key: str, alleles: Integers) -> Integers:
    """Which of a FORMAT field's values concern each row's `alt`, shaped (rows, 1 to 3).

    >>> allele_columns("PL", np.array([1, 2])).tolist()
    [[0, 1, 2], [0, 3, 5]]
    """
    first, mixed = np.zeros_like(alleles), alleles * (alleles + 1) // 2
    if key in ("GP", "PL", "GL"):
        return np.stack([first, mixed, mixed + alleles], axis=1)
    columns = {"AD": [first, alleles], "DS": [alleles - 1], "HDS": [first, first + 1]}
    return np.stack(columns.get(key, [first]), axis=1)


def mask_calls(calls: Calls, phase: Calls, evidence: Evidence) -> dict[str, NDArray[Any]]:
    """A block's per-call fields, without the calls that the file itself doubts.

    A doubted call becomes `ABSENT`, since new DNA would not mend it; but one with a low GenCall
    score becomes `MISSING`, as GenomeStudio would have it. `calls` and `phase` are overwritten.
    """
    numbers, masked = evidence.numbers, np.zeros(calls.shape, np.int8)
    fields: dict[str, NDArray[Any]] = {}
    quality, depth, scores, sets = map(numbers, ("GQ", "DP", "GC", "PS"))
    if scores is not None:  # Converters of arrays also fill GQ, on a scale of their own.
        quality = None
    from_reads, imputed = np.zeros((2, *calls.shape), bool)
    if found := _likelihoods(numbers, phase == HAPLOID):
        likelihoods, imputed = found
        # A call with no GQ that is phased along its chromosome was refined by imputation.
        refined = (phase >= 0) & ~imputed
        for values in (quality, sets):
            refined &= values is None or np.isnan(values)
        likelihoods[0, refined] = np.nan
        stated = ~np.isnan(likelihoods[0])
        likelihoods[:, ~stated] = 0
        from_reads = stated & ~imputed
        own = _call_likelihoods(calls, likelihoods, stated, masked)
        masked[imputed & (own < _phred((1 - LEAST_PROBABILITY) / LEAST_PROBABILITY) - 0.01)] = (
            Masked.IMPUTATION
        )
        own[~stated] = np.nan
        quality = own if quality is None else np.where(np.isnan(quality), own, quality)
        likelihoods *= calls != ABSENT  # Someone with a third allele has none of these genotypes.
        fields["likelihoods"] = np.stack(list(np.rint(likelihoods).astype(np.uint8)), axis=2)
    if quality is not None:
        masked[(quality < LEAST_QUALITY) & ~imputed] = Masked.QUALITY
        bounded = np.nan_to_num(quality.clip(0, HIGHEST_QUALITY), nan=NO_QUALITY)
        fields["quality"] = bounded.astype(np.int8)
    if depth is not None:
        # With no reads, a call that is sure of itself was imputed.
        sure = imputed if quality is None else imputed | (quality >= LEAST_QUALITY)
        shallow = from_reads & (depth > 0) & (depth < LEAST_DEPTH)
        masked[shallow] = Masked.DEPTH
        # DeepVariant and GLnexus give a site without reads likelihoods that favour the reference.
        _reject(fields, masked, (depth == 0) & ~sure, Masked.DEPTH)

    if evidence.r2 is not None:
        # R2 is a ratio of variances, so it is also low where everyone is surely the same.
        alike = (calls == calls[:, :1]) & (calls != 1) & imputed & (masked == Masked.NO)
        _reject(fields, masked, (evidence.r2 < LEAST_R2) & ~alike.all(axis=1), Masked.IMPUTATION)
    if evidence.filtered is not None:
        _reject(fields, masked, evidence.filtered, Masked.SAMPLE_FILTER)
    if evidence.verdicts is not None and evidence.verdicts.any():
        spared = (evidence.verdicts == Verdict.NO_VARIANT) & ~(calls > 0).any(axis=1)
        failed = (evidence.verdicts != Verdict.PASSED) & ~spared
        weak = (evidence.verdicts >= Verdict.NO_VARIANT)[:, None] & (masked != Masked.NO)
        _reject(fields, masked, failed[:, None] & ~weak, Masked.SITE_FILTER)
        masked[failed] = Masked.SITE_FILTER

    calls[calls == NOT_CALLED] = MISSING
    if masked.any():
        calls[masked != Masked.NO] = ABSENT
    if scores is not None:
        low = (scores < LEAST_GENCALL - 1e-6) & (calls >= 0)
        calls[low], masked[low] = MISSING, Masked.QUALITY
    # Phase within a phase set says nothing about the chromosome's other sets.
    if sets is not None:
        phase[~np.isnan(sets)] = UNPHASED
    phase |= (calls | phase) >> 7  # Any negative call or phase gives UNPHASED.
    return fields | {"calls": calls, "phase": phase, "masked": masked}


def _reject(fields: dict[str, NDArray[Any]], masked: Calls, where: Flags, reason: Masked) -> None:
    """Mask calls, or whole rows, of which not even the likelihoods can be believed."""
    masked[where] = reason
    if "likelihoods" in fields:
        fields["likelihoods"][where] = 0


def _call_likelihoods(calls: Calls, likelihoods: Floats, stated: Flags, masked: Calls) -> Floats:
    """Give `NOT_CALLED` calls their likeliest genotype. Returns each call's lead over the next."""
    none, one, two = likelihoods
    best = (none > 0) * (1 + (one > two)).astype(np.int8)
    masked[(calls == NOT_CALLED) & ~stated] = Masked.DEPTH
    np.copyto(calls, best, where=(calls == NOT_CALLED) & stated)
    second = np.maximum(np.minimum(none, one), np.minimum(np.maximum(none, one), two))
    return np.asarray(second * ((calls == best) | (calls < 0)))


def _likelihoods(
    numbers: Callable[[str], Floats | None], haploid: Flags
) -> tuple[Floats, Flags] | None:
    """PL from the best evidence that each call has, and where that is from imputation."""

    def diploid(values: Floats, impossible: float) -> Floats:
        """A haploid call lists two values."""
        if haploid.any():
            values[2, haploid], values[1, haploid] = values[1, haploid], impossible
        return values

    choices: list[tuple[Floats, bool]] = []
    if (posterior := numbers("GP")) is not None:
        # VCF 4.3 gives probabilities. Up to 4.2, and from DRAGEN, they are Phred-scaled.
        linear = abs(np.nansum(posterior, axis=0) - 1) < 0.05
        choices.append((diploid(_phred(np.where(linear, posterior, np.nan)), np.inf), True))
    if (dosage := numbers("DS")) is not None:
        # The two genotypes nearest to the dosage share it.
        copies = np.arange(3, dtype=np.float32)[:, None, None]
        shares = np.where(haploid, [1 - dosage, 0 * dosage, dosage], 1 - abs(dosage - copies))
        choices.append((_phred(shares), True))
    if not choices and (haplotypes := numbers("HDS")) is not None:
        first, second = haplotypes[0], np.where(np.isnan(haplotypes[1]), 0, haplotypes[1])
        both = first * second
        shares = np.array([1 - first - second + both, first + second - 2 * both, both])
        choices.append((diploid(_phred(shares), np.inf), True))
    if (scaled := numbers("PL")) is not None:
        choices.append((diploid(scaled, np.inf), False))
    if (logarithms := numbers("GL")) is not None:
        choices.append((diploid(-10 * logarithms, np.inf), False))
    if posterior is not None and not linear.all():
        choices.append((diploid(posterior, np.inf), True))
    if (reads := numbers("AD")) is not None:
        # GATK gives one depth at a site with no alternate allele.
        reads[1] = np.nan_to_num(reads[1])
        alt_rate = np.array([_BASE_ERROR, 0.5, 1 - _BASE_ERROR], np.float32)[:, None, None]
        choices.append((reads[0] * _phred(1 - alt_rate) + reads[1] * _phred(alt_rate), False))
    if not choices:
        return None

    likelihoods, imputed = np.full_like(choices[0][0], np.nan), np.zeros(haploid.shape, bool)
    for values, is_imputed in choices:
        lacking = np.isnan(likelihoods[0])
        with np.errstate(invalid="ignore"):
            np.copyto(likelihoods, values - values.min(axis=0), where=lacking)
        likelihoods[0, np.isnan(likelihoods).any(axis=0)] = np.nan
        imputed |= lacking & ~np.isnan(likelihoods[0]) & is_imputed
    return np.minimum(likelihoods, HIGHEST_PL), imputed


def _phred(probability: Any) -> Any:
    return -10 * np.log10(np.maximum(probability, 1e-30))
