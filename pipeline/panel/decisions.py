"""Who and what a build removes, and why."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from pipeline.errors import UsageError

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
