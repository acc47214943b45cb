"""What every stage of a running batch has to hand."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.workflows.batch.plan import Plan
from pipeline.workflows.panels import PanelHandle
from pipeline.workflows.stages import Stages
from pipeline.workflows.storage.ledger import Ledger
from pipeline.workflows.storage.workspace import Workspace


@dataclass(frozen=True)
class Batch:
    """It stays in the submitting process; tasks get paths and slices."""

    id: int
    plan: Plan
    workspace: Workspace
    ledger: Ledger
    stages: Stages

    @property
    def name(self) -> str:
        return self.plan.settings.name

    @property
    def work(self) -> Path:
        return self.workspace.work / self.name

    @property
    def panel(self) -> PanelHandle:
        """Only a batch with plates is sure to have one."""
        assert self.plan.settings.panel
        assert self.plan.panel
        return PanelHandle(self.plan.settings.panel, self.plan.panel.checksum)
