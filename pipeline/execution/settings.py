"""The `cluster:` section of a settings file, and how the workers that we start are set up."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pipeline.settings import AnyCase, InputPath, Settings

MAX_WORKERS = 10_000
MIN_WORKER_BYTES = 2**28  # An idle worker with the libraries loaded.
WORKER_BYTES = 4 * 2**30  # The default limit: twice what a plate of 96 x 700,000 needs.

ONE_THREAD = dict.fromkeys(
    ("MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

WORKER_CONFIG = {
    # Spilling would put genotypes outside the workspace. A worker's memory is nearly all its
    # panel and its running task, so spilling frees little, and one that paused would never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # The profiler would take the interpreter from the tasks a hundred times a second.
    "distributed.worker.profile.enabled": False,
    # Every worker runs an HTTP server, which any user of its machine can reach.
    "distributed.worker.http.routes": [],
}


def _holds_a_worker(memory: ByteSize) -> ByteSize:
    if memory < MIN_WORKER_BYTES:
        raise ValueError(f"{memory:,} bytes cannot hold a worker; give a size such as 4GiB")
    return memory


_Memory = Annotated[ByteSize, AfterValidator(_holds_a_worker)]

_Word = Annotated[str, Field(pattern=r"^[\w.,:@+-]+$")]
"""Text that dask-jobqueue writes into a job's script without quoting it."""


class TlsSettings(Settings):
    """PEM files: the cluster's authority, and the client's certificate and key."""

    ca_file: InputPath
    cert: InputPath
    key: InputPath


class JobSettings(Settings):
    """Workers that are jobs of a batch system.

    Attributes:
        memory: For each worker.
        memory_resource: The site's name for the memory of a slot (SGE) or a core (OAR).
        directives: More lines for the job's header, without their `#SBATCH` or the like.
        prologue: Shell commands that a job runs before its workers start.
        host: This machine's name or address, as the nodes reach it. By default its host name.
        folder: Where the run's certificate and the jobs' output lie. The nodes must see it.
    """

    system: Annotated[Literal["slurm", "pbs", "sge", "lsf", "moab", "oar"], AnyCase]
    queue: _Word | None = None
    account: _Word | None = None
    walltime: _Word = "08:00:00"
    workers_per_job: PositiveInt = 1
    memory: _Memory = ByteSize(WORKER_BYTES)
    memory_resource: _Word | None = None
    directives: tuple[str, ...] = ()
    prologue: tuple[str, ...] = ()
    host: _Word | None = None
    folder: InputPath = Field(Path("~/.cache/pipeline/jobs"), validate_default=True)

    @field_validator("folder")
    @classmethod
    def _needs_no_quotes(cls, folder: Path) -> Path:
        if not re.fullmatch(r"[\w/.,:@+=-]+", str(folder)):
            raise ValueError(f"a job's script cannot name {folder}; set `folder` to a plainer path")
        return folder


class ClusterSettings(Settings):
    """Where tasks run. By default, on a local cluster sized to the machine and the work.

    Attributes:
        workers: How many to start, here or as jobs.
        memory: The limit of each local worker, past which it is stopped and replaced.
        scheduler: The address of a running scheduler, whose workers are used instead.
        unencrypted: Allows a scheduler on another machine without TLS.
        timeout: Seconds to do without any worker before giving up.
    """

    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)
    memory: _Memory | None = None
    scheduler: str | None = None
    tls: TlsSettings | None = None
    unencrypted: bool = False
    jobs: JobSettings | None = None
    timeout: PositiveFloat | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.scheduler and self.jobs:
            raise ValueError("`scheduler` joins a cluster and `jobs` starts one; keep one of them")
        if self.memory and self.jobs:
            raise ValueError("`memory` is for local workers; move it into `jobs`")
        return self

    @property
    def patience(self) -> float:
        """`timeout`, or its default: jobs may have to wait their turn in a queue."""
        return self.timeout or (3600 if self.jobs else 60)

    def overridden(self, scheduler: str | None, workers: int | None) -> "ClusterSettings":
        """These settings with the command line's `--scheduler` and `--workers` applied.

        `--workers` alone asks for workers to be started, so it sets a scheduler aside.
        """
        if scheduler:
            return self.model_copy(update={"scheduler": scheduler, "jobs": None})
        if workers:
            return self.model_copy(update={"scheduler": None, "workers": workers})
        return self
