"""Who and what a build removes, and why."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pipeline.errors import UsageError
from pipeline.panel.panel import describe_panel, require_sound
from pipeline.tables import reread_table, write_table

_COLUMNS = {
    "steps": "step reason samples_removed:i snps_removed:i samples_left:i snps_left:i rule",
    "samples": "sample_id region status reasons explanation population continent latitude:f "
    "longitude:f source:i call_rate:f",
    "regions": "region continent latitude:f longitude:f description candidates:i references:i",
    "ibd_pairs": "region population sample_id other_id ibd1:f ibd2:f kinship:f related:b",
    "ibd_thresholds": "region population pairs:i ibd1:f ibd2:f",
    "pca": "level group sample_id region population pc1:f pc2:f pc3:f pc4:f deviations:f outlier:b",
    "pca_axes": "level group component:i variance_share:f",
    "leave_one_out": "stage sample_id region estimated_region share:f",
    "fst": "region other_region fst:f",
    "advice": "kind region other_region value:f advice",
}
_TYPES = {"": "str", "i": "int64", "f": "float64", "b": "bool"}


def _types(table: str) -> dict[str, str]:
    columns = (column.partition(":") for column in _COLUMNS[table].split())
    return {name: _TYPES[code] for name, _, code in columns}


@dataclass(frozen=True)
class BuildRecord:
    """Each field is `<name>.tsv` in the panel's folder; docs/panels.md describes the columns.

    Without refinement, all but the first three have no rows.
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
            rows = rows[list(types)] if len(rows) else pd.DataFrame(columns=list(types))
            object.__setattr__(self, table.name, rows.astype(types).reset_index(drop=True))

    @property
    def continent(self) -> pd.Series:
        """Of each region."""
        return self.regions.set_index("region")["continent"]

    @property
    def references(self) -> pd.Series:
        """The region of each candidate who was kept, by sample ID."""
        return self.samples[self.samples["status"] == "kept"].set_index("sample_id")["region"]

    def leave_one_out_shares(self, stage: str) -> pd.DataFrame:
        """The estimates `before` or `after` removal: a row per sample ID, a column per region."""
        rows = self.leave_one_out[self.leave_one_out["stage"] == stage]
        shares = rows.pivot(index="sample_id", columns="estimated_region", values="share")
        return shares.reindex(columns=self.regions["region"]).fillna(0)


def write_record(record: BuildRecord, folder: Path) -> None:
    for table in fields(record):
        write_table(getattr(record, table.name), folder / f"{table.name}.tsv")


def read_record(folder: Path) -> BuildRecord:
    """The record of the sealed panel in `folder`."""
    describe_panel(folder)
    return BuildRecord(**{table.name: _read(folder, table.name) for table in fields(BuildRecord)})


def _read(folder: Path, table: str) -> pd.DataFrame:
    require_sound(folder, only=f"{table}.tsv")
    return reread_table(folder / f"{table}.tsv", _types(table))


log = logging.getLogger(__name__)

MIN_REGION = 2
SMALL_REGION = 10


class _Step(NamedTuple):
    step: str
    reason: str
    samples_removed: int
    snps_removed: int
    rule: str


@dataclass
class Decisions:
    """The account of one build. Every removal passes through it, so `keep` overrules them all.

    Attributes:
        candidates: Every labelled sample, with a distinct `sample_id` and a `region`.
        keep: The IDs that no step may remove.
        call_rates: Those that were measured, by ID.
    """

    candidates: pd.DataFrame
    keep: frozenset[str] = frozenset()
    call_rates: dict[str, float] = field(default_factory=dict)
    _reasons: dict[str, str] = field(default_factory=dict)
    _notes: dict[str, dict[str, str]] = field(default_factory=dict)
    _steps: list[_Step] = field(default_factory=list)

    @property
    def kept(self) -> pd.DataFrame:
        return self.candidates[~self.candidates["sample_id"].isin(list(self._reasons))]

    def remove_samples(self, step: str, reason: str, rule: str, why: Mapping[str, str]) -> set[str]:
        """Remove the samples that `why` explains, by ID, and return those that really go.

        The rounds of a step that is repeated add up to one row of `step_table`.
        """
        gone = set(why) - self.keep - set(self._reasons)
        for sample_id, explanation in why.items():
            if sample_id in self.keep:
                explanation = f"Kept by the keep list, against this finding: {explanation}"
            self._notes.setdefault(sample_id, {})[reason] = explanation
        self._reasons |= dict.fromkeys(gone, reason)
        repeated = self._steps and self._steps[-1].step == step
        earlier = self._steps.pop().samples_removed if repeated else 0
        self._steps.append(_Step(step, reason, earlier + len(gone), 0, rule))
        if gone:
            log.info("%s: removed %s of the samples", step, f"{len(gone):,}")
            self.refuse_tiny_regions()
        return gone

    def remove_snps(self, step: str, reason: str, rule: str, count: int) -> None:
        self._steps.append(_Step(step, reason, 0, count, rule))
        if count:
            log.info("%s: removed %s of the SNPs", step, f"{count:,}")

    def refuse_tiny_regions(self) -> None:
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
        sizes = self._region_sizes()
        if small := [f"{name} ({size})" for name, size in sizes[sizes < SMALL_REGION].items()]:
            log.warning(
                "Regions of under %d people give rough estimates: %s; add samples or merge them",
                SMALL_REGION,
                ", ".join(small),
            )

    def sample_table(self) -> pd.DataFrame:
        """The candidates, with `status`, `reasons`, `explanation` and `call_rate`."""
        ids = self.candidates["sample_id"]
        notes = {sample_id: " ".join(found.values()) for sample_id, found in self._notes.items()}
        return self.candidates.assign(
            status=["removed" if sample_id in self._reasons else "kept" for sample_id in ids],
            reasons=[self._reasons.get(sample_id, "") for sample_id in ids],
            explanation=[notes.get(sample_id, "") for sample_id in ids],
            call_rate=ids.map(self.call_rates).astype(float),
        )

    def step_table(self, final_snps: int) -> pd.DataFrame:
        """A row per step, in order, after a first row that holds what there was to begin with."""
        start = _Step("Candidates", "", 0, 0, "Labelled samples, and the first source's variants.")
        steps = pd.DataFrame([start, *self._steps])
        later = steps["snps_removed"].sum() - steps["snps_removed"].cumsum()
        steps.insert(4, "samples_left", len(self.candidates) - steps["samples_removed"].cumsum())
        steps.insert(5, "snps_left", final_snps + later)
        return steps

    def _region_sizes(self) -> pd.Series:
        regions = self.candidates["region"].unique()
        return self.kept["region"].value_counts().reindex(regions, fill_value=0)
