"""A batch's results, in memory and as the files of its folder."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.ancestry.groups import Group, label, sure_groups
from pipeline.ancestry.shares import Estimates, Shares
from pipeline.arrays import Floats
from pipeline.codes import Source
from pipeline.errors import StorageError, require_format
from pipeline.files import faults
from pipeline.tables import reread_table, reread_tables, write_table

FORMAT_VERSION = 1
TABLES = (
    *("samples", "plates", "relatives", "replicates", "alignment", "authenticity"),
    *("corrected_layout", "shared_segments", "segments", "parents"),
    *("components", "reference_components", "missing"),
)
PAIR = ["sample_id", "plate", "other_id", "other_plate", "other_source"]
COMPONENTS = [f"pc{number}" for number in range(1, 11)]
COLUMNS = {
    "samples": [
        *("sample_id", "plate", "status", "reasons", "call_rate", "heterozygosity", "reported_sex"),
        *("inferred_sex", "snps_used", "run", "excluded_references", "well", "role", "study"),
        *("cleared", "note", "duplicate_check", "pseudo_haploid", "x_heterozygosity"),
        *("y_call_rate", "heterozygosity_excess", "panel_agreement", "misaligned_share", "page"),
        *("error_rate", "error_rate_se", "damage", "damage_se", "low_coverage", "imputation_r2"),
        *("method", "side_certainty", "label", "panel_fit", "panel_distance"),
        *("scattered_homozygosity", "untracted_mixture", "closest_continent", "reference_fill"),
        *("absent_continent", "absent_share"),
        *("roh_cm", "roh_count", "roh_longest_cm", "roh_share"),
        "decision",
    ],
    "plates": ["plate", "status", "reasons", "note", "samples", "decision"],
    "missing": ["sample_id", "plate", "well", "looks_cut"],
    "relatives": [
        *(*PAIR, "kinship", "ibd1", "ibd2", "relationship"),
        *("shared_cm", "segments", "longest_cm", "alternatives"),
    ],
    "shared_segments": [*PAIR, "chromosome", "start", "end", "cm", "ibd"],
    "segments": [
        *("sample_id", "plate", "side", "chromosome", "start", "end", "region", "probability"),
        *("continent", "continent_probability"),
    ],
    "parents": ["sample_id", "plate", "side", "region", "estimate"],
    "components": ["sample_id", "plate", *COMPONENTS],
    "reference_components": ["region", "continent", *COMPONENTS],
    "replicates": [*PAIR, "snps", "concordance"],
    "alignment": ["plate"],
    "corrected_layout": [
        *("sample_id", "genotype_id", "sample_plate", "well", "sex", "role", "study"),
        *("extraction_id", "positive"),
    ],
}
"""The columns that each table has at least. Results from an older release gain any they lack."""
ANCESTRY_STORE = "ancestry.zarr"

# These must come back as text, even from a file in which all of them look like numbers.
_TEXT_COLUMNS = (
    *("sample_id", "plate", "status", "reasons", "cleared", "note", "page", "well", "role"),
    *("reported_sex", "inferred_sex", "duplicate_check", "excluded_references"),
    *("label", "panel_fit", "closest_continent", "absent_continent"),
    *("other_id", "other_plate", "other_source", "relationship", "alternatives"),
    *("study", "source", "verdict", "explanation", "decision"),
    *("method", "chromosome", "region", "continent"),
    *COLUMNS["corrected_layout"],
)
_TYPES = dict.fromkeys(_TEXT_COLUMNS, "str") | dict.fromkeys(
    ("run", "segments", "roh_count"), "Int64"
)
PREFIXES = {"region": "", "continent": "continent_"}
"""What the names of `BatchResults.ancestry`'s arrays start with, at each level."""
RANGED = ("estimate", "low", "high")
_SAMPLES_PER_CHUNK = 960


def labelled(estimates: Sequence[Estimates], regions: pd.DataFrame) -> xr.Dataset:
    """Groups of people, one after another, as `BatchResults.ancestry` plus who has `converged`.

    `regions` is the panel's table of that name. The caller adds the samples' labels.
    """
    arrays: dict[str, tuple[tuple[str, ...], list[Any]]]
    arrays = {"converged": (("sample",), [group.converged for group in estimates])}
    for by, prefix in PREFIXES.items():
        shares: list[Any] = [getattr(group, f"{by}s") for group in estimates]
        for name in RANGED:
            arrays[prefix + name] = ("sample", by), [getattr(part, name) for part in shares]
        replicates = [part.replicates.astype(np.float32) for part in shares]
        arrays[f"{prefix}bootstrap"] = ("sample", "replicate", by), replicates
    return xr.Dataset(
        {name: (dimensions, np.concatenate(parts)) for name, (dimensions, parts) in arrays.items()},
        {
            "region": regions["region"].to_numpy(object),
            "continent": regions["continent"].drop_duplicates().to_numpy(object),
            "region_continent": ("region", regions["continent"].to_numpy(object)),
        },
    )


def no_ancestry() -> xr.Dataset:
    """`BatchResults.ancestry` for a batch in which nobody was estimated."""
    nothing = Shares(np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0, 0)))
    nobody = Estimates(nothing, nothing, np.empty(0, np.bool_))
    ancestry = labelled([nobody], pd.DataFrame(columns=["region", "continent"]))
    labels = dict.fromkeys(("sample_id", "plate"), ("sample", np.empty(0, object)))
    return ancestry.drop_vars("converged").assign_coords(labels)


def _empty(table: str) -> Callable[[], pd.DataFrame]:
    columns = COLUMNS.get(table, [])  # From an array, it takes a tenth of the time.
    return lambda: pd.DataFrame(np.empty((0, len(columns)), object), columns=columns)


@dataclass(frozen=True)
class BatchResults:
    """All that a batch publishes. docs/results.md lists each table's columns.

    Attributes:
        ancestry: The estimated samples, labelled by `sample_id` and `plate`. `estimate`, `low` and
            `high` are (sample, region) and `bootstrap` is (sample, replicate, region). The same
            names after `continent_` are by continent. `region_continent` places each region.
    """

    ancestry: xr.Dataset = field(default_factory=no_ancestry)
    samples: pd.DataFrame = field(default_factory=_empty("samples"))
    plates: pd.DataFrame = field(default_factory=_empty("plates"))
    relatives: pd.DataFrame = field(default_factory=_empty("relatives"))
    replicates: pd.DataFrame = field(default_factory=_empty("replicates"))
    alignment: pd.DataFrame = field(default_factory=_empty("alignment"))
    authenticity: pd.DataFrame = field(default_factory=_empty("authenticity"))
    provenance: dict[str, Any] = field(default_factory=dict)
    corrected_layout: pd.DataFrame = field(default_factory=_empty("corrected_layout"))
    shared_segments: pd.DataFrame = field(default_factory=_empty("shared_segments"))
    segments: pd.DataFrame = field(default_factory=_empty("segments"))
    parents: pd.DataFrame = field(default_factory=_empty("parents"))
    components: pd.DataFrame = field(default_factory=_empty("components"))
    reference_components: pd.DataFrame = field(default_factory=_empty("reference_components"))
    missing: pd.DataFrame = field(default_factory=_empty("missing"))

    @property
    def relatives_elsewhere(self) -> set[str]:
        """The IDs of the relatives that were found in other batches."""
        return set(self.relatives["other_id"][self.relatives["other_source"] == Source.EARLIER])

    @property
    def counts(self) -> dict[str, Any]:
        """How many samples and plates have each status, and how many studies there are."""
        return {
            "samples": self.samples["status"].value_counts().to_dict(),
            "plates": self.plates["status"].value_counts().to_dict(),
            "studies": len(self.authenticity),
        }


def shares_table(ancestry: xr.Dataset, by: str = "region") -> pd.DataFrame:
    """A row per sample and `region` or `continent`: the layout of ancestry.tsv."""
    prefix = PREFIXES[by]
    groups, samples = ancestry.sizes[by], ancestry.sizes["sample"]
    replicates = ancestry[f"{prefix}bootstrap"].to_numpy()
    unknown = np.full((samples, groups), np.nan)
    resamples = replicates.shape[1]
    figures = {name: ancestry[prefix + name].to_numpy() for name in RANGED}
    figures["bootstrap_mean"] = replicates.mean(axis=1, dtype=float) if resamples else unknown
    figures["bootstrap_sd"] = replicates.std(1, float, ddof=1) if resamples > 1 else unknown
    return pd.DataFrame(
        {name: ancestry[name].to_numpy().repeat(groups) for name in ("sample_id", "plate")}
        | {by: np.tile(ancestry[by].to_numpy(), samples)}
        | {name: values.astype(float).ravel().round(6) for name, values in figures.items()}
    )


def groups_table(ancestry: xr.Dataset) -> pd.DataFrame:
    """A row per sample and group of regions that is sure for them: the layout of groups.tsv."""
    regions, continents = ancestry["region"].values.tolist(), ancestry["continent"].values.tolist()
    people = zip(ancestry["sample_id"].values, ancestry["plate"].values, strict=True)
    rows = [
        (
            *person,
            group.name(regions, continents),
            continents[group.continent],
            ";".join(regions[region] for region in group.regions),
            *(getattr(group, name) for name in RANGED),
        )
        for person, groups in zip(people, _sure_groups(ancestry), strict=True)
        for group in groups
    ]
    return pd.DataFrame(rows, columns=[*PAIR[:2], "group", "continent", "regions", *RANGED])


def ranged_shares(ancestry: xr.Dataset) -> list[Floats]:
    """The estimate, low and high by region and then by continent, each (samples, 3, groups)."""
    return [
        np.stack([ancestry[prefix + name] for name in RANGED], axis=1)
        for prefix in PREFIXES.values()
    ]


def with_labels(results: BatchResults) -> BatchResults:
    """Fill in each sample's `label`. It is empty if no share is sure, as outside the panel."""
    ancestry, samples, labels = results.ancestry, results.samples, []
    regions, continents = ancestry["region"].values.tolist(), ancestry["continent"].values.tolist()
    lows = ancestry["low"].values, _sure_groups(ancestry), ancestry["continent_low"].values
    highs = ancestry["continent_high"].values
    for by_region, groups, by_continent, high in zip(*lows, highs, strict=True):
        named = [(group.name(regions, continents), group.low) for group in groups]
        narrow, wide = (
            zip(regions, by_region, strict=True),
            zip(continents, by_continent, strict=True),
        )
        labels.append(label([*narrow, *named, *wide], high) if by_continent.any() else "")
    people = pd.MultiIndex.from_arrays([ancestry[name].values for name in PAIR[:2]])
    found = pd.Series(labels, people, "str").reindex(pd.MultiIndex.from_frame(samples[PAIR[:2]]))
    return replace(results, samples=samples.assign(label=found.fillna("").to_numpy()))


def _sure_groups(ancestry: xr.Dataset) -> list[list[Group]]:
    continent = ancestry.get_index("continent").get_indexer(ancestry["region_continent"].values)
    people = zip(*ranged_shares(ancestry), strict=True)
    return [sure_groups(regions, continents, continent) for regions, continents in people]


def without_findings(results: BatchResults, assays: Collection[tuple[str, str]]) -> BatchResults:
    """The results less all that they say of some assays, but for their rows of `samples`.

    Each assay is a sample ID and its plate's name.
    """

    def kept(table: pd.DataFrame) -> pd.DataFrame:
        for labels in (PAIR[:2], PAIR[2:4]):
            if set(labels) <= set(table):
                table = table[~pd.MultiIndex.from_frame(table[labels]).isin(assays)]
        return table

    labels = pd.DataFrame({name: results.ancestry[name].to_numpy() for name in PAIR[:2]})
    tables = {name: kept(getattr(results, name)) for name in TABLES if name != "samples"}
    ancestry = results.ancestry.isel(sample=kept(labels).index)
    return with_labels(replace(results, ancestry=ancestry, **tables))


def write_results(results: BatchResults, folder: Path) -> None:
    """Write every file but the pages."""
    for name in TABLES:
        if name != "corrected_layout" or len(results.corrected_layout):
            write_table(getattr(results, name), folder / f"{name}.tsv")
    write_table(shares_table(results.ancestry), folder / "ancestry.tsv")
    write_table(shares_table(results.ancestry, "continent"), folder / "continents.tsv")
    write_table(groups_table(results.ancestry), folder / "groups.tsv")
    ancestry = results.ancestry.drop_encoding()
    encoding = {
        name: {"chunks": (_SAMPLES_PER_CHUNK, *(max(size, 1) for size in values.shape[1:]))}
        for name, values in ancestry.data_vars.items()
    }
    ancestry.to_zarr(folder / ANCESTRY_STORE, zarr_format=2, encoding=encoding)
    provenance = {"format_version": FORMAT_VERSION} | results.provenance
    text = json.dumps(provenance, indent=2, ensure_ascii=False)
    (folder / "provenance.json").write_text(text + "\n", encoding="utf-8")


def read_results(folder: Path | str) -> BatchResults:
    """Read a batch's folder, after checking its files against their checksums."""
    folder = Path(folder)
    results = read_tables(folder, TABLES)
    _require_sound(folder, ANCESTRY_STORE)
    ancestry = xr.open_zarr(folder / ANCESTRY_STORE, chunks=None).load()
    return replace(results, ancestry=ancestry)


def read_tables(folder: Path, names: Iterable[str]) -> BatchResults:
    """Read a batch's provenance and some of its `TABLES`. The rest is left empty."""
    _require_sound(folder, "provenance.json")
    provenance = json.loads((folder / "provenance.json").read_bytes())
    require_format(folder, provenance["format_version"], FORMAT_VERSION)
    tables: dict[str, Any] = {name: read_result_table(folder, name) for name in names}
    return BatchResults(provenance=provenance, **tables)


def read_across(
    folders: Mapping[str, Path], name: str, text: Sequence[str], numbers: Sequence[str]
) -> pd.DataFrame:
    """Read some columns of one TSV file from many batches, whose names become a column `batch`."""
    for folder in folders.values():
        _require_sound(folder, f"{name}.tsv")
    paths = {batch: folder / f"{name}.tsv" for batch, folder in folders.items()}
    return reread_tables(paths, "batch", text, numbers)


def read_continents(folder: Path) -> dict[str, str]:
    """Read each region's continent from a batch's folder."""
    _require_sound(folder, ANCESTRY_STORE)
    return dict(xr.open_zarr(folder / ANCESTRY_STORE, chunks=None)["region_continent"].to_pandas())


def _require_sound(folder: Path, name: str) -> None:
    if damage := faults(folder, name):
        raise StorageError(f"{damage[0]}; `pipeline resume {folder.name}` writes it again")


def read_result_table(folder: Path, name: str) -> pd.DataFrame:
    """Read one of a batch's `TABLES`. It is empty if the release that ran the batch had none."""
    _require_sound(folder, name)
    if not (path := folder / f"{name}.tsv").exists():
        return _empty(name)()
    table = reread_table(path, _TYPES)
    lacking = [name for name in COLUMNS.get(path.stem, []) if name not in table]
    return table.assign(**{name: "" if name in _TEXT_COLUMNS else np.nan for name in lacking})
