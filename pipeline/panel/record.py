"""The build record: a log of what each step removes, and the tables saved beside the store."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum, auto
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from pipeline.errors import UsageError
from pipeline.panel.panel import describe_panel, verify_panel
from pipeline.tables import reread_table, write_table

log = logging.getLogger(__name__)

MIN_REGION = 2
"""Fewer references in a region are an error: leave-one-out would leave it empty."""
SMALL_REGION = 10
"""Fewer references draw a warning, and are too few for a PCA or an IBD background of their own."""

# Each table's columns. A suffix gives the type; the default is text.
_COLUMNS = {
    "steps": "step reason samples_removed:i snps_removed:i samples_left:i snps_left:i rule",
    "samples": "sample_id region status reasons explanation population continent latitude:f "
    "longitude:f source:i call_rate:f cluster:i",
    "regions": "region continent latitude:f longitude:f description candidates:i references:i name",
    "ibd_pairs": "region population sample_id other_id ibd1:f ibd2:f kinship:f related:b "
    "ibd1_excess:f ibd2_excess:f",
    "ibd_thresholds": "region population pairs:i ibd1:f ibd2:f ibd1_excess:f ibd2_excess:f",
    "pca": "level group sample_id region population pc1:f pc2:f pc3:f pc4:f deviations:f "
    "outlier:b cluster:i",
    "pca_axes": "level group component:i variance_share:f",
    "leave_one_out": "stage sample_id region estimated_region share:f",
    "fst": "region other_region fst:f",
    "advice": "kind region other_region value:f advice",
}
# Columns that the first release did not write, with the value that they take then.
_ADDED = {"name": "", "cluster": 0, "ibd1_excess": math.nan, "ibd2_excess": math.nan}
_TYPES = {"": "str", "i": "int64", "f": "float64", "b": "bool"}


def _types(table: str) -> dict[str, str]:
    columns = (column.partition(":") for column in _COLUMNS[table].split())
    return {name: _TYPES[code] for name, _, code in columns}


@dataclass(frozen=True)
class BuildRecord:
    """How a panel was made. Each field is the table `<name>.tsv` in the panel's folder.

    docs/panels.md describes the columns. A build with `refine: false` fills only the first three.
    """

    steps: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    ibd_pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    ibd_thresholds: pd.DataFrame = field(default_factory=pd.DataFrame)
    pca: pd.DataFrame = field(default_factory=pd.DataFrame)
    pca_axes: pd.DataFrame = field(default_factory=pd.DataFrame)
    leave_one_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    fst: pd.DataFrame = field(default_factory=pd.DataFrame)
    advice: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __post_init__(self) -> None:
        for table in fields(self):
            types, rows = _types(table.name), getattr(self, table.name)
            rows = rows.assign(**{name: _ADDED[name] for name in _ADDED.keys() - set(rows)})
            rows = rows[list(types)] if len(rows) else pd.DataFrame(columns=list(types))
            object.__setattr__(self, table.name, rows.astype(types).reset_index(drop=True))

    @property
    def continent(self) -> pd.Series:
        """Each region's continent, indexed by region."""
        return self.regions.set_index("region")["continent"]

    @property
    def references(self) -> pd.Series:
        """Each kept sample's region, indexed by sample ID."""
        return self.samples[self.samples["status"] == "kept"].set_index("sample_id")["region"]

    def leave_one_out_shares(self, stage: Literal["before", "after"]) -> pd.DataFrame:
        """Return the estimates before or after failures were removed: sample IDs by regions."""
        rows = self.leave_one_out[self.leave_one_out["stage"] == stage]
        shares = rows.pivot(index="sample_id", columns="estimated_region", values="share")
        return shares.reindex(columns=self.regions["region"]).fillna(0)


def write_record(record: BuildRecord, folder: Path) -> None:
    """Write the record's tables into a draft panel's `folder`."""
    for table in fields(record):
        write_table(getattr(record, table.name), folder / f"{table.name}.tsv")


def read_record(folder: Path) -> BuildRecord:
    """Read the record of the panel in `folder`, verifying each table's checksum."""
    describe_panel(folder)
    return BuildRecord(**{table.name: _read(folder, table.name) for table in fields(BuildRecord)})


def _read(folder: Path, table: str) -> pd.DataFrame:
    verify_panel(folder, only=f"{table}.tsv")
    return reread_table(folder / f"{table}.tsv", _types(table))


class Removal(StrEnum):
    """Why a sample or a SNP was removed: `reasons` in samples.tsv, and `reason` in steps.tsv."""

    # Samples
    NO_CONSENT = auto()
    DROPPED = auto()
    PEDIGREE = auto()
    DUPLICATE = auto()
    PSEUDO_HAPLOID = auto()
    RELATIVE = auto()
    PCA_OUTLIER = auto()
    LEAVE_ONE_OUT = auto()
    # Both
    CALL_RATE = auto()
    # SNPs
    UNUSABLE = auto()
    NOT_LISTED = auto()
    EXCLUDED = auto()
    NOT_SHARED = auto()
    RARE = auto()
    HARDY_WEINBERG = auto()
    LINKAGE = auto()


class _Step(NamedTuple):
    step: str
    reason: str
    samples_removed: int
    snps_removed: int
    rule: str


@dataclass
class RemovalLog:
    """Every removal of one build. All steps go through it, so the keep list overrules them all.

    Attributes:
        candidates: Every labelled sample, with a unique `sample_id` and a `region`.
        keep: The IDs that no step may remove.
        call_rates: Sample call rates by ID, once they are measured.
    """

    candidates: pd.DataFrame
    keep: frozenset[str] = frozenset()
    call_rates: dict[str, float] = field(default_factory=dict)
    _reasons: dict[str, Removal] = field(default_factory=dict)
    _notes: dict[str, dict[str, str]] = field(default_factory=dict)
    _steps: list[_Step] = field(default_factory=list)

    @property
    def kept(self) -> pd.DataFrame:
        """The rows of `candidates` that no step has removed."""
        return self.candidates[~self.candidates["sample_id"].isin(list(self._reasons))]

    def remove_samples(
        self, step: str, reason: Removal, rule: str, explanations: Mapping[str, str]
    ) -> set[str]:
        """Log a step that removes samples. Consecutive rounds of one step share a row.

        Args:
            step, reason, rule: The step's title, code and criterion, for steps.tsv.
            explanations: A sentence on each failing sample, by ID, for samples.tsv.

        Returns:
            The IDs that are removed: those explained, less the keep list.
        """
        removed = set(explanations) - self.keep - set(self._reasons)
        for sample_id, explanation in explanations.items():
            if sample_id in self.keep:
                explanation = f"Kept by the keep list, against this finding: {explanation}"
            self._notes.setdefault(sample_id, {})[reason] = explanation
        self._reasons |= dict.fromkeys(removed, reason)
        repeated = self._steps and self._steps[-1].step == step
        earlier = self._steps.pop().samples_removed if repeated else 0
        self._steps.append(_Step(step, reason, earlier + len(removed), 0, rule))
        if removed:
            log.info("%s: removed %s of the samples", step, f"{len(removed):,}")
            self.require_region_sizes()
        return removed

    def remove_snps(self, step: str, reason: Removal, rule: str, count: int) -> None:
        """Log a step that removes `count` SNPs."""
        self._steps.append(_Step(step, reason, 0, count, rule))
        if count:
            log.info("%s: removed %s of the SNPs", step, f"{count:,}")

    def require_region_sizes(self) -> None:
        """Raise a UsageError if a region is left with under `MIN_REGION` samples."""
        for region, size in self._region_sizes().items():
            if size < MIN_REGION:
                members = self.candidates["sample_id"][self.candidates["region"] == region]
                lost = members.map(self._reasons).value_counts()
                causes = ", ".join(f"{count} as {reason}" for reason, count in lost.items())
                raise UsageError(
                    f"region {region} has {size} usable sample{'' if size == 1 else 's'}"
                    f"{f' (removed: {causes})' if causes else ''} and needs at least {MIN_REGION}; "
                    "add samples, merge it with a neighbour, or list it under exclude_regions"
                )

    def warn_of_small_regions(self) -> None:
        """Log a warning that names the regions of under `SMALL_REGION` samples."""
        warn_if_small(self._region_sizes())

    def sample_table(self) -> pd.DataFrame:
        """Return the candidates, with `status`, `reasons`, `explanation` and `call_rate`."""
        ids = self.candidates["sample_id"]
        notes = {sample_id: " ".join(found.values()) for sample_id, found in self._notes.items()}
        return self.candidates.assign(
            status=["removed" if sample_id in self._reasons else "kept" for sample_id in ids],
            reasons=[self._reasons.get(sample_id, "") for sample_id in ids],
            explanation=[notes.get(sample_id, "") for sample_id in ids],
            call_rate=ids.map(self.call_rates).astype(float),
        )

    def step_table(self, final_snps: int) -> pd.DataFrame:
        """Return a row of starting counts, then a row per step with what it removed and left."""
        start = _Step("Candidates", "", 0, 0, "Labelled samples, and the first source's variants.")
        steps = pd.DataFrame([start, *self._steps])
        later = steps["snps_removed"].sum() - steps["snps_removed"].cumsum()
        steps.insert(4, "samples_left", len(self.candidates) - steps["samples_removed"].cumsum())
        steps.insert(5, "snps_left", final_snps + later)
        return steps

    def _region_sizes(self) -> pd.Series:
        regions = self.candidates["region"].unique()
        return self.kept["region"].value_counts().reindex(regions, fill_value=0)


def warn_if_small(sizes: pd.Series) -> None:
    """Log a warning that names the regions, of these `sizes`, under `SMALL_REGION`."""
    if small := [f"{name} ({size})" for name, size in sizes[sizes < SMALL_REGION].items()]:
        log.warning(
            "Regions of under %d people give rough estimates: %s; add samples or merge them",
            SMALL_REGION,
            ", ".join(small),
        )
