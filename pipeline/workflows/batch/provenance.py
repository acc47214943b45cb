"""provenance.json: what a batch's results were made from, and with what."""

import platform
from collections import Counter
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from pipeline import __version__
from pipeline.workflows.batch.context import Batch
from pipeline.workflows.storage.ledger import now

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "pandas", "scipy", "xarray", "zarr")


def provenance(batch: Batch, earlier_seconds: dict[str, float]) -> dict[str, Any]:
    """`earlier_seconds` is the time per stage behind the results that these replace."""
    plan = batch.plan
    tables = filter(None, (plan.studies_file, *(plate.sheet for plate in plan.plates)))
    inputs = {str(table.path): table.sha256 for table in tables}
    for plate in plan.plates:
        rows = batch.ledger.run("SELECT * FROM sources WHERE digest = ?", plate.digest)
        inputs |= {row["path"]: row["sha256"] for row in rows}
    seconds = Counter(earlier_seconds)
    seconds.update(batch.stages.seconds)
    return {
        "batch": batch.name,
        "published": now(),
        "versions": {"pipeline": __version__, "python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES},
        "settings": plan.settings.model_dump(mode="json"),
        "seed": plan.settings.estimate.seed,
        "panel": plan.panel and asdict(plan.panel),
        "plates": {plate.name: plate.digest for plate in plan.plates},
        "input_checksums": inputs,
        "stage_seconds": {stage: round(time, 3) for stage, time in seconds.items()},
    }
