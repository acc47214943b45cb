"""A panel as tasks see it: named by a small handle, and loaded once per worker."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.errors import StorageError
from pipeline.genotypes.packed import unpack
from pipeline.panel.panel import Panel, open_panel

_LOADING = threading.Lock()


@dataclass(frozen=True)
class LoadedPanel:
    panel: Panel
    reference: Reference

    def without(self, rows: Sequence[int]) -> Reference:
        """The reference as if built without these of the panel's samples."""
        calls = unpack(self.panel.bits[list(rows)], len(self.panel.variants))
        return self.reference.without(calls, self.panel.sample_region[list(rows)])


@dataclass(frozen=True)
class PanelHandle:
    path: Path
    checksum: str

    def load(self) -> LoadedPanel:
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
