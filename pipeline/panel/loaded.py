"""A panel made ready for fitting, and the handle by which tasks load it once in each process."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pipeline.ancestry.bootstrap import block_length
from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.arrays import Bits, Integers
from pipeline.genotypes.packed import unpack
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.panel import Panel, describe_panel, open_panel, require_checksum
from pipeline.qc.absent_continents import World

_LOADING = threading.Lock()


class Subset(NamedTuple):
    """Some people, the panel's SNPs that they are fitted on, and the reference at those SNPs."""

    people: Integers
    snps: Integers
    reference: Reference


@dataclass(frozen=True)
class LoadedPanel:
    """A panel, and the corrected allele frequencies that estimates are fitted to."""

    panel: Panel

    @cached_property
    def reference(self) -> Reference:
        """The reference at every SNP."""
        panel = self.panel
        return prepare_reference(panel.counts, panel.variants, panel.region_continent)

    @cached_property
    def thinned(self) -> Reference:
        """The reference at `panel.thinning.usual`."""
        panel, snps = self.panel, self.panel.thinning.usual
        if len(snps) == len(panel.variants):
            return self.reference
        counts = _counts_at(panel.counts, snps)
        return prepare_reference(counts, panel.variants.iloc[snps], panel.region_continent)

    @cached_property
    def world(self) -> World | None:
        """The built-in panel, as a second opinion on the continents that this one lacks.

        It is None if the two cannot be compared.
        """
        if self.panel.checksum == describe_panel(BUILT_IN_PANEL).checksum:
            return World.itself(self.reference)
        return World.beside(self.panel.variants, self.panel.counts, *built_in_populations())

    def without(self, rows: Sequence[int], *, thinned: bool = False) -> Reference:
        """Return `reference` or `thinned` as if the samples in `rows` had never been in it."""
        whole = self.thinned if thinned else self.reference
        if not len(rows):
            return whole
        bits = self.panel.thinned_bits if thinned else self.panel.bits
        calls = unpack(bits[list(rows)], len(whole.frequencies))
        return whole.without(calls, self.panel.sample_region[list(rows)])

    def subsets(self, calls: Bits, without: Sequence[int] = ()) -> Iterator[Subset]:
        """Group the people of packed `calls` by their thinned SNPs, for methods that need those.

        The references in the rows `without` are left out.
        """
        panel, dense = self.panel, None
        for people, snps in panel.thinning.subsets(calls):
            if snps is panel.thinning.usual:
                yield Subset(people, snps, self.without(without, thinned=True))
            else:
                dense = dense or self.without(without)
                yield Subset(people, snps, _reference_at(dense, snps, panel.variants))


@cache
def built_in_populations() -> tuple[pd.DataFrame, AlleleCounts, pd.Series]:
    """The built-in panel's SNPs, its counts, and each population's continent."""
    panel = open_panel(BUILT_IN_PANEL)
    return panel.variants, panel.counts, panel.regions["continent"]


def _reference_at(reference: Reference, snps: Integers, variants: pd.DataFrame) -> Reference:
    """The reference at some SNPs, whose frequencies stay corrected as among all."""
    return replace(
        reference,
        counts=_counts_at(reference.counts, snps),
        frequencies=reference.frequencies.T.take(snps, axis=1).T,
        block=block_length(variants[["contig", "position"]].iloc[snps]),
    )


def _counts_at(counts: AlleleCounts, snps: Integers) -> AlleleCounts:
    return AlleleCounts(*(n.T.take(snps, axis=1).T for n in (counts.alternate, counts.called)))


@dataclass(frozen=True)
class PanelHandle:
    """What tasks receive in place of a panel: its folder and expected checksum."""

    path: Path
    checksum: str

    def load(self) -> LoadedPanel:
        """Load the panel, once per worker process."""
        with _LOADING:
            return _load(self)


@lru_cache(maxsize=2)
def _load(handle: PanelHandle) -> LoadedPanel:
    panel = open_panel(handle.path)
    require_checksum(handle.path, panel.checksum, handle.checksum)
    return LoadedPanel(panel)
