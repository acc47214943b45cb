"""The reference panel: in memory, in its folder, and as a handle that tasks load once.

A panel's folder holds `panel.zarr` (SNPs, references, regions, allele counts and packed calls) and
`panel.json` (its identity and sizes). `pipeline.panel.record` covers the tables beside them.
"""

import hashlib
import json
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.arrays import Bits, Integers
from pipeline.errors import StorageError, UsageError, require_format
from pipeline.files import faults
from pipeline.genotypes.packed import unpack
from pipeline.genotypes.zarr_arrays import (
    CHUNK_SAMPLES,
    create_array,
    open_dataset,
    put_numbers,
    read_text,
    reading_store,
    write_text,
)
from pipeline.panel.bits import BitSource, sample_blocks

FORMAT_VERSION = 1
SUMMARY_FILE = "panel.json"
STORE = "panel.zarr"


@dataclass(frozen=True)
class PanelSummary:
    """A panel's identity. `checksum` covers its SNPs, regions, references and their calls."""

    name: str
    version: str
    checksum: str
    snps: int
    references: int
    regions: int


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
        return PanelSummary(*(values[field.name] for field in fields(PanelSummary)))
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
_TABLES = {
    "variant": ("id", "contig", "position", "ref", "alt"),
    "sample": ("sample_id", "region", "population"),
    "region": ("region", "continent", "latitude", "longitude", "description"),
}


@dataclass(frozen=True)
class Panel:
    """An immutable, versioned reference.

    Attributes:
        variants: The SNPs in genome order, with the columns of `Genotypes.variants`.
        samples: The references: `sample_id`, `region` and `population`.
        regions: `region`, `continent`, `latitude` and `longitude` (NaN if unknown), `description`
            and the `name` to display (both empty if not given).
        counts: Allele counts by SNP and region.
        bits: The references' packed calls.
    """

    name: str
    version: str
    checksum: str
    variants: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    counts: AlleleCounts
    bits: Bits

    @property
    def sample_region(self) -> Integers:
        """Each reference's row in `regions`."""
        return region_numbers(self.samples, self.regions)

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


def write_panel(
    folder: Path,
    name: str,
    version: str,
    *,
    variants: pd.DataFrame,
    samples: pd.DataFrame,
    regions: pd.DataFrame,
    bits: BitSource,
) -> PanelSummary:
    """Write a panel's store and summary.

    Args:
        folder: A draft folder. The caller seals and publishes it.
        name, version: The panel's identity.
        variants, samples, regions, bits: As in `Panel`.

    Returns:
        The summary, whose checksum covers the three tables and the calls.
    """
    given = zip(regions["region"], regions.get("name", ()), strict=False)
    names = {region: name for region, name in given if name}
    attributes = {"format_version": FORMAT_VERSION, "region_names": names}
    group = zarr.create_group(folder / STORE, zarr_format=2, attributes=attributes)
    content = hashlib.sha256("".join(map(repr, names.items())).encode())

    for (kind, columns), table in zip(_TABLES.items(), (variants, samples, regions), strict=True):
        for column in columns:
            values, array = table[column].to_numpy(), _array_name(kind, column)
            stored = create_array(group, array, values.shape, values.dtype, (f"{kind}s",))
            if values.dtype.kind == "O":
                write_text(folder / STORE / array, [table[column]], stored.chunks)
            else:
                stored[...] = values
            content.update(repr(values.tolist()).encode())
    counts = count_packed(bits, len(variants), region_numbers(samples, regions), len(regions))
    put_numbers(group, "count_alternate", counts.alternate.T, "regions", "variants")
    put_numbers(group, "count_called", counts.called.T, "regions", "variants")
    dimensions = ("samples", "planes", "words")
    stored = create_array(group, "call_bits", bits.shape, np.dtype(np.uint64), dimensions)
    for rows, block in sample_blocks(bits, CHUNK_SAMPLES):
        stored[rows] = block
        content.update(block.tobytes())
    zarr.consolidate_metadata(folder / STORE, zarr_format=2)

    sizes = len(variants), len(samples), len(regions)
    summary = PanelSummary(name, version, content.hexdigest(), *sizes)
    text = json.dumps({"format_version": FORMAT_VERSION, **asdict(summary)}, indent=2)
    (folder / SUMMARY_FILE).write_text(text + "\n", encoding="utf-8")
    return summary


def open_panel(path: Path) -> Panel:
    """Read the sealed panel in the folder `path` into memory.

    Raises:
        UsageError: There is no panel there.
        StorageError: It has changed since it was built, or is from a newer release.
    """
    summary = describe_panel(path)
    verify_panel(path, only="panel.")
    with reading_store(path / STORE):
        dataset = open_dataset(path / STORE)
        variants, samples, regions = (_table(path / STORE, dataset, kind) for kind in _TABLES)
        names = dataset.attrs.get("region_names", {})
        regions["name"] = [names.get(region, "") for region in regions["region"]]
        counts = AlleleCounts(
            dataset["count_alternate"].to_numpy().T, dataset["count_called"].to_numpy().T
        )
        bits = dataset["call_bits"].to_numpy()
    identity = summary.name, summary.version, summary.checksum
    return Panel(*identity, variants, samples, regions, counts, bits)


def _array_name(kind: str, column: str) -> str:
    return f"{kind}_{'id' if column in (kind, f'{kind}_id') else column}"


def _table(store: Path, dataset: xr.Dataset, kind: str) -> pd.DataFrame:
    arrays = {column: dataset[_array_name(kind, column)] for column in _TABLES[kind]}
    return pd.DataFrame({column: _column(store, array) for column, array in arrays.items()})


def _column(store: Path, array: xr.DataArray) -> pd.Series:
    if array.dtype.kind in "if":
        return pd.Series(array.to_numpy())
    return read_text(store / str(array.name), len(array), array.encoding["chunks"])[0].to_pandas()


_LOADING = threading.Lock()


@dataclass(frozen=True)
class LoadedPanel:
    """A panel, and the corrected allele frequencies that estimates are fitted to."""

    panel: Panel
    reference: Reference

    def without(self, rows: Sequence[int]) -> Reference:
        """Return the reference as if the panel had been built without the samples in `rows`."""
        calls = unpack(self.panel.bits[list(rows)], len(self.panel.variants))
        return self.reference.without(calls, self.panel.sample_region[list(rows)])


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
    if panel.checksum != handle.checksum:
        raise StorageError(f"{handle.path}: no longer the panel that was submitted; restore it")
    return LoadedPanel(
        panel, prepare_reference(panel.counts, panel.variants, panel.region_continent)
    )
