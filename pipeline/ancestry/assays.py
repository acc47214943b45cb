"""How each person's calls came about: their rates of error and damage, and any likelihoods.

A true genotype becomes a call in two steps. First its alleles may be misread. Then a heterozygote
may lose one of them, as it always does in pseudo-haploid data. Where a file gives genotype
likelihoods, they stand in for the call. So every kind of data ends as three likelihoods a SNP.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.compiled import kernel

RATES = ONE_ALLELE, BOTH_ALLELES, DAMAGE, DROPOUT = range(4)
"""The columns of `Assays.rates`, which are the chances that:

- one allele of a call is wrong;
- a homozygote is read as the opposite one;
- a C is read as T, or a G as A, at a SNP that has those two alleles;
- a heterozygote is read as a homozygote.
"""

MOST_RATES = np.array([0.1, 0.3, 0.3, 1.0])
"""Within these limits, no genotype's chance of being read rightly is negative."""

LEAST_ERROR_RATE = 0.002
"""What `genotype_likelihoods` allows everyone. It is typical of an array."""

NOTABLE_DAMAGE = 0.005
"""From this rate, heterozygosity is measured at transversions alone, since damage adds to it."""

# Above these, calls are too far from the genotypes to be phased or matched to haplotypes.
_SOUND_RATES = np.array([0.03, 0.02, 0.03, 0.2])

UNPHRED = (10 ** (-np.arange(256) / 10)).astype(np.float32)
"""The likelihood that each PL stands for."""

type PhredLikelihoods = NDArray[np.uint8]


@dataclass(frozen=True)
class Assays:
    """What is known of some people's calls at a panel's SNPs. The calls are kept apart.

    Attributes:
        haploid: Whose calls show one allele twice.
        rates: Each person's `RATES`, (samples, 4).
        likelihoods: For each person, None, or their PL as (3, variants), to be used in place of
            their calls wherever they have one.
        transitions: See the function. None if no SNP is known to be one.
    """

    haploid: Flags
    rates: Floats
    likelihoods: tuple[PhredLikelihoods | None, ...]
    transitions: NDArray[np.int8] | None = None

    @classmethod
    def exact(
        cls,
        haploid: Flags,
        likelihoods: Sequence[PhredLikelihoods | None] | None = None,
        transitions: NDArray[np.int8] | None = None,
    ) -> Self:
        """Assays without errors or damage."""
        likelihoods = [None] * len(haploid) if likelihoods is None else likelihoods
        rates = np.zeros((len(haploid), len(RATES)))
        rates[:, DROPOUT] = [h and pl is None for h, pl in zip(haploid, likelihoods, strict=True)]
        return cls(np.asarray(haploid), rates, tuple(likelihoods), transitions)

    @classmethod
    def together(cls, groups: Sequence[Self]) -> Self:
        """The people of several groups, which are aligned to one panel."""
        return cls(
            np.concatenate([group.haploid for group in groups]),
            np.concatenate([group.rates for group in groups]),
            tuple(own for group in groups for own in group.likelihoods),
            groups[0].transitions,
        )

    def __len__(self) -> int:
        return len(self.haploid)

    def __getitem__(self, people: slice | Integers) -> Self:
        likelihoods = tuple(self.likelihoods[person] for person in np.arange(len(self))[people])
        return replace(
            self, haploid=self.haploid[people], rates=self.rates[people], likelihoods=likelihoods
        )

    def at(self, snps: Integers) -> Self:
        """The same people's assays at these SNPs alone."""
        return replace(
            self,
            likelihoods=tuple(pl if pl is None else pl.take(snps, 1) for pl in self.likelihoods),
            transitions=None if self.transitions is None else self.transitions[snps],
        )

    @property
    def error_rate(self) -> Floats:
        """The chance that a homozygote is called wrongly, damage apart."""
        return np.asarray(self.rates[:, ONE_ALLELE] + self.rates[:, BOTH_ALLELES])

    @property
    def allele_error(self) -> Floats:
        """The chance that an allele is read as the other, damage apart."""
        return np.asarray(self.rates[:, ONE_ALLELE] / 2 + self.rates[:, BOTH_ALLELES])

    @property
    def damage(self) -> Floats:
        """The chance that a C is read as T, or a G as A."""
        return self.rates[:, DAMAGE]

    @property
    def calls_alone(self) -> Flags:
        """Who has no likelihoods to be fitted on."""
        return np.array([own is None for own in self.likelihoods], np.bool_)

    @property
    def is_exact(self) -> Flags:
        """Whose calls are their genotypes, for all that is known."""
        return np.asarray(self.calls_alone & ~self.haploid & ~self.rates.any(axis=1))

    @property
    def sound_diploid(self) -> Flags:
        """Whose calls are near enough to their genotypes to be phased."""
        return np.asarray(~self.haploid & (self.rates <= _SOUND_RATES).all(axis=1))

    def misread_share(self, calls: Calls) -> Floats:
        """What share of the alleles in each person's `calls` errors or damage have changed."""
        share = self.allele_error
        for person in np.flatnonzero(self.damage):
            assert self.transitions is not None
            own, damage = calls[:, person], self.damage[person]
            intact = np.count_nonzero((own == 1 - self.transitions) & (self.transitions != 0))
            share[person] += damage / (1 - damage) * intact / max(np.count_nonzero(own >= 0), 1)
        return share

    def misreading(self, snps: slice) -> tuple[Floats, Floats]:
        """The chances that a reference allele is read as the alternate one, and the reverse.

        Each broadcasts to (samples, SNPs).
        """
        error, damage = (
            rate.astype(np.float32)[:, None] for rate in (self.allele_error, self.damage)
        )
        change = np.zeros(1, np.int8) if self.transitions is None else self.transitions[snps]
        return error + damage * (change > 0), error + damage * (change < 0)

    def genotype_likelihoods(self, person: int, calls: NDArray[np.int8], snps: Integers) -> Floats:
        """The likelihood of a person's data under 0, 1 and 2 copies of the alternate allele.

        Args:
            person: Their number.
            calls: Theirs, at every SNP.
            snps: Some SNPs at which they have a call.

        Returns:
            An array (snps, 3), whose rows have a largest value of about 1.
        """
        phred, rates = self.likelihoods[person], self.rates[person].astype(np.float32)
        rates[:2] = np.maximum(rates[:2], LEAST_ERROR_RATE / 2)
        stated = (
            np.eye(3, dtype=np.float32)[:, calls[snps]]
            if phred is None
            else UNPHRED[phred[:, snps]]
        )
        transitions = (
            np.zeros(len(snps), np.int8) if self.transitions is None else self.transitions[snps]
        )
        likelihoods = np.empty((len(snps), 3))
        _misread_each(np.ascontiguousarray(stated), transitions, rates, likelihoods)
        return likelihoods


def transitions(variants: pd.DataFrame) -> NDArray[np.int8]:
    """1 where deamination turns `ref` into `alt`, -1 where it turns `alt` into `ref`, else 0.

    It turns C into T, which on the other strand is G into A, so the strand does not matter.

    >>> transitions(pd.DataFrame({"ref": list("CAC"), "alt": list("TGA")})).tolist()
    [1, -1, 0]
    """
    change = variants["ref"] + variants["alt"]
    onward, back = (change.isin(pairs).to_numpy(np.int8) for pairs in (["CT", "GA"], ["TC", "AG"]))
    return np.asarray(onward - back)


@kernel
def misread(
    none: Any, one: Any, two: Any, single: Any, double: Any, up: Any, down: Any
) -> tuple[Any, Any, Any]:
    """From the likelihoods of the genotypes as read, those of the true genotypes.

    `single` and `double` are the rates `ONE_ALLELE` and `BOTH_ALLELES`. `up` is the chance that
    damage turns a reference allele into an alternate one, and `down` the reverse.
    """
    half = single * np.float32(0.5)
    return (
        none + (single + up + up) * (one - none) + double * (two - none),
        one + (half + up) * (two - one) + (half + down) * (none - one),
        two + (single + down + down) * (one - two) + double * (none - two),
    )


@kernel
def _misread_each(
    stated: Floats, transitions: NDArray[np.int8], rates: Floats, likelihoods: Floats
) -> None:
    single, double, damage, dropout = rates[0], rates[1], rates[2], rates[3]
    for j in range(len(transitions)):
        none, one, two = stated[0, j], stated[1, j], stated[2, j]
        one += dropout * ((none + two) / 2 - one)
        up, down = damage * (transitions[j] > 0), damage * (transitions[j] < 0)
        none, one, two = misread(none, one, two, single, double, up, down)
        # A heterozygous call among pseudo-haploid ones fits no genotype, and says nothing.
        likelihoods[j, 0], likelihoods[j, 1], likelihoods[j, 2] = (
            none + 1e-9,
            one + 1e-9,
            two + 1e-9,
        )
