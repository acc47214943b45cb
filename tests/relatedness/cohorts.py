"""People to test with: real ones, their children, and their spoiled samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import point_fit
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.genotypes.packed import pack
from pipeline.genotypes.read import read_genotypes
from pipeline.relatedness.kinship import Cohort, find_relatives


@dataclass(frozen=True)
class People:
    variants: pd.DataFrame
    table: pd.DataFrame
    calls: np.ndarray

    @classmethod
    def read(cls, bed, labels):
        """The autosomes of a PLINK set, with its labels in the same order."""
        genotypes = read_genotypes(bed).load()
        autosomal = genotypes.variants["contig"].isin([str(n) for n in range(1, 23)]).to_numpy()
        table = pd.read_csv(labels, sep="\t", dtype=str).set_index("sample_id")
        return cls(
            genotypes.variants[autosomal].reset_index(drop=True),
            table.loc[genotypes.samples["sample_id"]].reset_index(),
            np.asfortranarray(genotypes.calls[autosomal]),
        )

    def rows(self, *regions):
        return np.flatnonzero(self.table["region"].isin(regions))

    def of(self, region, start, stop):
        return self.calls[:, self.rows(region)[start:stop]]

    def panel(self, rows):
        codes, regions = pd.factorize(self.table["region"].iloc[rows])
        calls, size = self.calls[:, rows], len(regions)
        reference = prepare_reference(
            count_alleles(calls, codes, size), self.variants, np.arange(size)
        )
        return Panel(reference, Cohort(pack(calls), np.eye(size)[codes], np.zeros(len(rows), bool)))


@dataclass(frozen=True)
class Panel:
    reference: Reference
    members: Cohort

    def fitted(self, calls):
        haploid = ~(calls == 1).any(axis=0)
        return Cohort(pack(calls), point_fit(calls, self.reference), haploid)

    def relatives(self, calls, others=None):
        return find_relatives(self.fitted(calls), others, self.reference.frequencies)


def gamete(calls, rng):
    return np.where(calls == 1, rng.integers(0, 2, calls.shape), calls // 2).astype(np.int8)


def children(mothers, fathers, rng):
    return gamete(mothers, rng) + gamete(fathers, rng)


def pseudo_haploid(calls, rng):
    return np.where(calls < 0, calls, 2 * gamete(calls, rng))


def contaminated(calls, others, share, rng):
    """Turn `share` of the sites at which two people differ heterozygous."""
    return np.where((calls != others) & (rng.random(calls.shape) < share), np.int8(1), calls)


def thinned(calls, call_rate, rng):
    return np.where(rng.random(calls.shape) < call_rate, calls, np.int8(-1))


def by_pair(found, column="relationship"):
    return found.set_index(["first", "second"])[column].to_dict()


def strangers(frequencies, count, rng):
    """Unrelated people from one population."""
    draws = rng.random((2, count, len(frequencies)), dtype=np.float32)
    return (draws < frequencies).sum(axis=0, dtype=np.int8).T
