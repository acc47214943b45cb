"""batch.yaml."""

import grp
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from pipeline.execution.settings import ClusterSettings
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.qc.thresholds import Thresholds
from pipeline.settings import AnyCase, InputPath, Name, Settings
from pipeline.workspace.layout import default_workspace

MAX_RESAMPLES = 2_000


class PlateSettings(Settings):
    """One plate. Without `genotypes`, it is the stored plate of that name; `*` is any text.

    With `only_new`, a folder of downloads stands for those that no earlier batch has had.
    """

    name: Name
    genotypes: InputPath | None = None
    manifest: InputPath | None = None
    samples: InputPath | None = None
    only_new: bool = False
    hashcheck: bool = True


class EstimateSettings(Settings):
    method: Annotated[Literal["painted", "calibrated", "supervised"], AnyCase] = "painted"
    bootstrap: int = Field(40, ge=0, le=MAX_RESAMPLES)
    seed: NonNegativeInt = 0
    run_size: PositiveInt = 96

    @model_validator(mode="after")
    def _ranges_need_resamples(self) -> Self:
        if self.method == "supervised" and self.bootstrap == 1:
            raise ValueError("one resample gives no range; set bootstrap to 0, or to 2 or more")
        return self


class AuthenticitySettings(Settings):
    """How a study's wells count, and the level of its intervals."""

    positive_call_rate: float = Field(0.05, gt=0, le=1)
    level: float = Field(0.95, gt=0, lt=1)


class ReportSettings(Settings):
    """What is drawn besides the operator's report: a page a person, and figures for papers."""

    personal_pages: bool = True
    figures: bool = True


class LabSettings(Settings):
    """What batch.yaml and nightly.yaml have in common."""

    panel: InputPath | None = None
    workspace: InputPath = Field(default_factory=default_workspace, validate_default=True)
    workspace_group: str | None = None
    studies: InputPath | None = None
    estimate: EstimateSettings = Field(default_factory=EstimateSettings)
    qc: Thresholds = Field(default_factory=Thresholds)
    authenticity: AuthenticitySettings = Field(default_factory=AuthenticitySettings)
    reports: ReportSettings = Field(default_factory=ReportSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)

    @field_validator("workspace_group")
    @classmethod
    def _group_exists(cls, group: str | None) -> str | None:
        try:
            return group and grp.getgrnam(group).gr_name
        except KeyError:
            raise ValueError(f"this machine has no group {group!r}; name a Unix group") from None

    def overridden(
        self,
        workspace: Path | None = None,
        scheduler: str | None = None,
        workers: int | None = None,
    ) -> Self:
        """These settings with the command line's options applied."""
        cluster = self.cluster.overridden(scheduler, workers)
        folder = workspace.absolute() if workspace else self.workspace
        return self.model_copy(update={"workspace": folder, "cluster": cluster})


class BatchSettings(LabSettings):
    name: Name
    plates: list[PlateSettings] = Field(default_factory=list)

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w .+@=,()-]*", name) or len(name.encode()) > 200:
            raise ValueError(
                f"{name!r} cannot name the results' folder; use letters, digits, -, _ and ."
            )
        return name

    @field_validator("plates")
    @classmethod
    def _names_differ(cls, plates: list[PlateSettings]) -> list[PlateSettings]:
        for name, count in Counter(plate.name for plate in plates).items():
            if count > 1:
                raise ValueError(f"{count} plates are named {name!r}; give each its own name")
        return plates

    @model_validator(mode="before")
    @classmethod
    def _plates_have_a_panel(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("plates") and not values.get("panel"):
            return values | {"panel": BUILT_IN_PANEL}
        return values

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.plates and not self.studies:
            raise ValueError("the batch is empty; add `plates` or `studies`")
        return self
