"""The reference panel: in memory, and in its folder.

A panel's folder holds `panel.json` (its identity and sizes), `panel.zarr` (SNPs, regions, allele
counts and what was learnt from the references) and `references.zarr` (their calls and haplotypes,
which are read only when needed). In format version 1, `panel.zarr` held the calls too, at thinned
SNPs. `pipeline.panel.record` covers the tables beside them.
"""

import json
import threading
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.arrays import Bits, Floats, Integers
from pipeline.errors import StorageError, UsageError, require_format
from pipeline.files import faults
from pipeline.genotypes.matching import OTHER_POSITION
from pipeline.genotypes.packed import WORD, unpack
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES, StoreReader, reading_store
from pipeline.painting.haplotypes import Haplotypes
from pipeline.painting.model import PaintingPanel
from pipeline.painting.weights import Weights
from pipeline.panel.bits import BitSource, sample_blocks
from pipeline.panel.placement import place_snps
from pipeline.panel.thinning import Thinning

FORMAT_VERSION = 2
SUMMARY_FILE = "panel.json"
STORE = "panel.zarr"
REFERENCES_STORE = "references.zarr"


@dataclass(frozen=True)
class PanelSummary:
    """A panel's identity. `checksum` covers all that results depend on.

    `build` and `genetic_map` are empty if they are unknown, as in format version 1. `lacks` says
    whom the panel has nobody from, if its maker did. A panel of counts has no `references`.
    """

    name: str
    version: str
    checksum: str
    snps: int
    references: int
    regions: int
    build: str = ""
    genetic_map: str = ""
    lacks: str = ""


def describe_panel(path: Path) -> PanelSummary:
    """Read the name, version, checksum and sizes of the panel in the folder `path`.

    Raises:
        UsageError: There is no panel there.
        StorageError: The summary is damaged, or from a newer release.
    """
    if not (path / SUMMARY_FILE).exists() and not (path / STORE).exists():
        raise UsageError(f"{path}: no panel here; check the path, or run `pipeline panel build`")
    try:
        values = json.loads((path / SUMMARY_FILE).read_bytes())
        require_format(path, values["format_version"], FORMAT_VERSION)
        names = (field.name for field in fields(PanelSummary))
        return PanelSummary(**{name: values[name] for name in names if name in values})
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise _damaged(f"{path / SUMMARY_FILE} is missing or damaged") from error


def verify_panel(folder: Path, only: str = "") -> None:
    """Check a panel's files, or those whose names start with `only`, against their checksums.

    Raises:
        StorageError: A file has changed since the build.
    """
    if found := faults(folder, only):
        raise _damaged(found[0])


def _damaged(fault: str) -> StorageError:
    return StorageError(f"{fault}; restore the panel from a backup or build it again")


# Each table's columns. The store names them `variant_id`, `sample_region` and so on.
TABLES = {
    "variant": ("id", "contig", "position", "ref", "alt"),
    "sample": ("sample_id", "region", "population"),
    "region": ("region", "continent", "latitude", "longitude", "description"),
}


@dataclass(frozen=True)
class StoredArrays:
    """The large arrays of one store, each read and verified when it is first asked for."""

    store: Path
    checksum: str
    _read: dict[str, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def get(self, name: str) -> Any:
        """Return the array, or None if the panel has none of that name."""
        with self._lock:
            if name not in self._read:
                folder = self.store.parent
                require_checksum(folder, describe_panel(folder).checksum, self.checksum)
                for part in (".", f"{name}/"):
                    verify_panel(folder, only=f"{self.store.name}/{part}")
                with reading_store(self.store):
                    store = StoreReader.of(self.store) if self.store.exists() else None
                    self._read[name] = store.numbers(name) if store and name in store else None
            return self._read[name]

    def release(self, name: str) -> None:
        """Let go of an array. It is read again if it is asked for."""
        with self._lock:
            self._read.pop(name, None)


@dataclass(frozen=True)
class Panel:
    """An immutable, versioned reference.

    A source is a cluster of references within a region. Most regions are one source.

    Attributes:
        variants: The SNPs in genome order, with the columns of `Genotypes.variants`, and
            `OTHER_POSITION` if the panel knows a second build.
        samples: The references: `sample_id`, `region` and `population`.
        regions: `region`, `continent`, `latitude` and `longitude` (NaN if unknown), `description`
            and the `name` to display (both empty if not given).
        source_counts: Allele counts by SNP and source.
        source_region: Each source's row in `regions`, ascending.
        sample_source: Each reference's source.
        centimorgans: Each SNP's genetic position; None if the positions are placeholders.
        thinning: Chooses SNPs that are not in linkage disequilibrium.
        weights: What painting learnt from the references, if it was run in the build.
    """

    name: str
    version: str
    checksum: str
    variants: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    source_counts: AlleleCounts
    source_region: Integers
    sample_source: Integers
    centimorgans: Floats | None
    thinning: Thinning
    weights: Weights | None
    stored: StoredArrays

    @cached_property
    def counts(self) -> AlleleCounts:
        """Allele counts by SNP and region."""
        by_source = self.source_counts
        if len(self.source_region) == len(self.regions):
            return by_source
        starts = np.searchsorted(self.source_region, np.arange(len(self.regions)))
        return AlleleCounts(
            np.add.reduceat(by_source.alternate.T, starts, dtype=np.int32).T,
            np.add.reduceat(by_source.called.T, starts, dtype=np.int32).T,
        )

    @property
    def bits(self) -> Bits:
        """The references' packed calls. A panel of counts alone has no references."""
        bits: Bits | None = self.stored.get("call_bits")
        return np.zeros((0, 2, -(-len(self.variants) // WORD)), np.uint64) if bits is None else bits

    @property
    def thinned_bits(self) -> Bits:
        """The references' packed calls at `thinning.usual`."""
        bits: Bits | None = self.stored.get("thinned_call_bits")
        return self.bits if bits is None else bits

    @property
    def haplotypes(self) -> Haplotypes | None:
        """The references' haplotypes, with missing calls filled in, if the panel has them."""
        haplotypes: Haplotypes | None = self.stored.get("haplotype_bits")
        return haplotypes

    def painting(self) -> PaintingPanel | None:
        """Return what painting needs, or None if the positions are placeholders."""
        if self.centimorgans is None:
            return None
        unused = self.weights and not self.weights.uses_haplotypes
        return PaintingPanel(
            self.source_counts,
            self.source_region,
            self.region_continent,
            self.variants["contig"].factorize()[0],
            self.centimorgans,
            self.sample_source,
            None if unused else self.haplotypes,
        )

    @property
    def sample_region(self) -> Integers:
        """Each reference's row in `regions`."""
        return self.source_region[self.sample_source]

    @property
    def continents(self) -> list[str]:
        """The continents' names, in order of first appearance in `regions`."""
        return list(self.regions["continent"].unique())

    @property
    def region_continent(self) -> Integers:
        """Each region's index into `continents`."""
        return continent_numbers(self.regions)


def region_numbers(samples: pd.DataFrame, regions: pd.DataFrame) -> Integers:
    """Return each sample's row in `regions`."""
    return np.asarray(pd.Index(regions["region"]).get_indexer(samples["region"]))


def continent_numbers(regions: pd.DataFrame) -> Integers:
    """Return each region's continent, numbered in order of first appearance."""
    return np.asarray(pd.factorize(regions["continent"])[0])


def count_packed(bits: BitSource, snps: int, sample_region: Integers, regions: int) -> AlleleCounts:
    """Count each region's alleles from packed calls, unpacking one block of samples at a time."""
    alternate, called = np.zeros((2, regions, snps), np.int32)
    for rows, block in sample_blocks(bits, CHUNK_SAMPLES):
        present, members = np.unique(sample_region[rows], return_inverse=True)
        counts = count_alleles(unpack(block, snps), members, len(present))
        alternate[present] += counts.alternate.T
        called[present] += counts.called.T
    return AlleleCounts(alternate.T, called.T)


def open_panel(path: Path) -> Panel:
    """Read the sealed panel in the folder `path` into memory.

    Raises:
        UsageError: There is no panel there.
        StorageError: It has changed since it was built, or is from a newer release.
    """
    summary = describe_panel(path)
    verify_panel(path, only="panel.")
    with reading_store(path / STORE):
        store = StoreReader.of(path / STORE)
        variants, samples, regions = (_table(store, kind) for kind in TABLES)
        names = store.attributes.get("region_names", {})
        regions["name"] = [names.get(region, "") for region in regions["region"]]

        def numbers(name: str, default: Any = None) -> Any:
            return store.numbers(name) if name in store else default

        if (other := numbers(array_name("variant", OTHER_POSITION))) is not None:
            variants[OTHER_POSITION] = other
        first_format, weights = "call_bits" in store, store.attributes.get("weights")
        links = numbers("thinning_links")
        return Panel(
            summary.name,
            summary.version,
            summary.checksum,
            variants,
            samples,
            regions,
            source_counts=AlleleCounts(numbers("count_alternate").T, numbers("count_called").T),
            source_region=numbers("source_region", np.arange(len(regions))),
            sample_source=numbers("sample_source", region_numbers(samples, regions)),
            centimorgans=(
                place_snps(variants).centimorgans
                if first_format
                else numbers("variant_centimorgans")
            ),
            thinning=(
                Thinning.none(len(variants))
                if links is None
                else Thinning(links, numbers("thinning_order"))
            ),
            weights=Weights.from_dict(weights) if weights else None,
            stored=StoredArrays(
                path.absolute() / (STORE if first_format else REFERENCES_STORE), summary.checksum
            ),
        )


def array_name(kind: str, column: str) -> str:
    """Return the store's name for a column of one of `TABLES`."""
    return f"{kind}_{'id' if column in (kind, f'{kind}_id') else column}"


def _table(store: StoreReader, kind: str) -> pd.DataFrame:
    def column(name: str) -> pd.Series:
        numeric = store.arrays[name].dtype.kind in "if"
        return pd.Series(store.numbers(name)) if numeric else store.text(name)[0].to_pandas()

    return pd.DataFrame({name: column(array_name(kind, name)) for name in TABLES[kind]})


def require_checksum(folder: Path, found: str, expected: str) -> None:
    if found != expected:
        raise StorageError(f"{folder}: no longer the panel that was submitted; restore it")
