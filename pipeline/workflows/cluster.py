"""Starting or joining a Dask cluster."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

from pipeline.errors import ClusterError
from pipeline.workflows.cluster_settings import ClusterSettings

LOOPBACK = "127.0.0.1"


@contextmanager
def open_cluster(
    settings: ClusterSettings, shared: Sequence[Path] = (), *, large: bool = False
) -> Iterator[Client]:
    """A client whose workers are ready.

    Args:
        shared: Paths that every worker must be able to see.
        large: Whether the work repays the seconds that local worker processes take to start.
    """
    with ExitStack() as stack:
        if not settings.scheduler:
            link = f"http://{LOOPBACK}:{{port}}/status"
            stack.enter_context(dask.config.set({"distributed.dashboard.link": link}))
        stack.enter_context(threadpool_limits(1))
        workers = settings.workers or CPU_COUNT
        address = settings.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers if large else 1,
                threads_per_worker=1 if large else workers,
                processes=large,
                host=LOOPBACK if large else None,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = Client(address, set_as_default=False, timeout=settings.timeout)
        except OSError as error:
            raise ClusterError(f"no scheduler answers at {address}; check it") from error
        yield stack.enter_context(client)
