"""Writing a panel's stores and summary. `pipeline.panel.panel` describes them and reads them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.arrays import Integers
from pipeline.genotypes.matching import OTHER_POSITION
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES, StoreWriter
from pipeline.painting.haplotypes import Haplotypes
from pipeline.panel.bits import BitSource, sample_blocks
from pipeline.panel.panel import (
    FORMAT_VERSION,
    REFERENCES_STORE,
    STORE,
    SUMMARY_FILE,
    TABLES,
    PanelSummary,
    array_name,
)
from pipeline.panel.placement import Placement
from pipeline.panel.thinning import Thinning


@dataclass(frozen=True)
class References:
    """The references' own data, as in `Panel`. A panel of counts alone has none.

    Attributes:
        thinned_bits: `bits` at `Thinning.usual`; None if that is every SNP.
        sample_source: Each reference's source.
    """

    bits: BitSource
    thinned_bits: BitSource | None
    haplotypes: Haplotypes | None
    sample_source: Integers


@dataclass(frozen=True)
class Contents:
    """What a panel holds, as in `Panel`. `weights` is from `Weights.to_dict`."""

    variants: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    source_counts: AlleleCounts
    source_region: Integers
    placement: Placement
    thinning: Thinning
    weights: Mapping[str, Any] | None
    references: References | None


def write_panel(
    folder: Path, name: str, version: str, contents: Contents, lacks: str = ""
) -> PanelSummary:
    """Write a panel into a draft `folder`, which the caller seals and publishes.

    Returns:
        The summary, whose checksum covers all the contents.
    """
    checksum = hashlib.sha256()
    given = zip(contents.regions["region"], contents.regions.get("name", ()), strict=False)
    attributes = {
        "format_version": FORMAT_VERSION,
        "region_names": {region: name for region, name in given if name},
        "weights": contents.weights,
    }
    checksum.update(json.dumps(attributes).encode())
    with StoreWriter.of(folder / STORE, attributes) as store:
        _put_contents(store, contents, checksum)
    if contents.references:
        with StoreWriter.of(folder / REFERENCES_STORE, {}) as store:
            _put_references(store, contents.references, checksum)
    sizes = len(contents.variants), len(contents.samples), len(contents.regions)
    place = contents.placement.build or "", contents.placement.genetic_map
    summary = PanelSummary(name, version, checksum.hexdigest(), *sizes, *place, lacks)
    text = json.dumps({"format_version": FORMAT_VERSION, **asdict(summary)}, indent=2)
    (folder / SUMMARY_FILE).write_text(text + "\n", encoding="utf-8")
    return summary


def _put_contents(store: StoreWriter, contents: Contents, checksum: "hashlib._Hash") -> None:
    tables = contents.variants, contents.samples, contents.regions
    for (kind, columns), table in zip(TABLES.items(), tables, strict=True):
        for column in columns:
            values, array = table[column].to_numpy(), array_name(kind, column)
            if values.dtype.kind == "O":
                store.put_text(array, [table[column]], f"{kind}s")
            else:
                store.put_numbers(array, values, f"{kind}s")
            checksum.update(repr(values.tolist()).encode())

    def put(array: str, values: NDArray[Any] | None, *dimensions: str) -> None:
        if values is not None:
            store.put_numbers(array, values, *dimensions)
            checksum.update(values.tobytes())

    if OTHER_POSITION in contents.variants:
        other = contents.variants[OTHER_POSITION].to_numpy()
        put(array_name("variant", OTHER_POSITION), other, "variants")
    put("source_region", contents.source_region, "sources")
    put("count_alternate", contents.source_counts.alternate.T, "sources", "variants")
    put("count_called", contents.source_counts.called.T, "sources", "variants")
    put("variant_centimorgans", contents.placement.centimorgans, "variants")
    if contents.thinning.links.size:
        put("thinning_links", contents.thinning.links, "variants", "octets")
        put("thinning_order", contents.thinning.order, "variants")
    if contents.references:
        put("sample_source", contents.references.sample_source, "samples")


def _put_references(store: StoreWriter, references: References, checksum: "hashlib._Hash") -> None:
    for array, words, bits in (
        ("call_bits", "words", references.bits),
        ("thinned_call_bits", "thinned_words", references.thinned_bits),
    ):
        if bits is not None:
            stored = store.create(array, bits.shape, np.uint64, "samples", "planes", words)
            for rows, block in sample_blocks(bits, CHUNK_SAMPLES):
                stored[rows] = block
                checksum.update(block.tobytes())
    if (haplotypes := references.haplotypes) is not None:
        store.put_numbers("haplotype_bits", haplotypes, "words", "haplotypes")
        checksum.update(haplotypes.data)
