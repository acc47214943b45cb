"""Building a panel from genotypes and tables that are already open in Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.errors import UsageError
from pipeline.execution.progress import Progress
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.store import write_store
from pipeline.panel.build import build_panel, scratch_folder
from pipeline.panel.panel import PanelSummary
from pipeline.panel.settings import PanelSettings
from pipeline.tables import as_file


def build_from_objects(
    genotypes: object, samples: pd.DataFrame | Path | str, progress: Progress, **settings: Any
) -> PanelSummary:
    """Build a panel of one source. Each object is saved beside the output until the build ends.

    Args:
        genotypes: A path, or anything that `as_genotypes` takes.
        samples: The source's samples table. A named index counts as a column.
        settings: The other keys of panel.yaml, in which any table may be a DataFrame.
    """
    if "output" not in settings:
        raise UsageError("a panel needs a folder; pass `output`")
    output = Path(settings["output"])
    with scratch_folder(output) as folder:
        if not isinstance(genotypes, Path | str):
            write_store(as_genotypes(genotypes), genotypes := Path(folder, "genotypes.zarr"))
        source = {"genotypes": genotypes, "samples": as_file(samples, Path(folder, "samples.tsv"))}
        given: dict[str, Any] = {"name": output.name, "version": "1", "sources": [source]}
        given |= {
            key: as_file(value, Path(folder, f"{key}.tsv")) for key, value in settings.items()
        }
        return build_panel(PanelSettings(**given), progress)
