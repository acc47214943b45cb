"""How the schedulers and workers that we start are set up."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Security
from threadpoolctl import threadpool_limits

LOOPBACK = "127.0.0.1"

ONE_THREAD = dict.fromkeys(
    ("MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

WORKER_SETTINGS = {
    # Spilling would put genotypes outside the workspace. A worker's memory is nearly all its
    # panel and its running task, so spilling frees little, and one that paused would never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # The profiler would take the interpreter from the tasks a hundred times a second.
    "distributed.worker.profile.enabled": False,
}

DASK_SETTINGS = WORKER_SETTINGS | {
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.diagnostics.nvml": False,
}


def without_tls() -> Security:
    """Unlike a bare `Security`, this ignores the certificates in Dask's own configuration."""
    return Security(require_encryption=False, tls_ca_file=None)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the libraries that are loaded, and those that a task has yet to load."""
    before = {name: os.environ.get(name) for name in ONE_THREAD}
    os.environ.update(ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
