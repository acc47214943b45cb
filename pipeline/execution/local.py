"""A cluster on this machine, to which no other user can send code.

Small work runs on threads of this process, which talk without sockets. Large work runs on
processes, over loopback, with a certificate that only they and this process hold.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT

from pipeline.errors import ClusterError, UsageError
from pipeline.execution.configuration import LOOPBACK, one_blas_thread, without_tls
from pipeline.execution.connection import Connection
from pipeline.execution.dashboard import SCHEDULER_OPTIONS, add_dashboard
from pipeline.execution.interrupts import uninterrupted
from pipeline.execution.processes import worker_processes
from pipeline.execution.worker import LoopbackWorker

WORKER_BYTES = 2 * 2**30
"""What a worker needs for a plate of 96 x 700,000 and its panel, with room to spare."""

_IDLE_WORKER_BYTES = 2**28
_START_SECONDS = 300


def machine_workers(cores: int = CPU_COUNT, memory: int = MEMORY_LIMIT) -> int:
    """One for each core that memory allows. Dask's figures heed a container's limits."""
    return max(1, min(cores, memory // WORKER_BYTES))


@contextmanager
def start_local(workers: int | None, *, large: bool) -> Iterator[Connection]:
    count = workers or machine_workers()
    if count > (most := max(1, MEMORY_LIMIT // _IDLE_WORKER_BYTES)):
        raise UsageError(f"{count:,} workers cannot fit in this machine; use at most {most:,}")
    # Threads share one interpreter, so workers that were asked for by number are processes.
    on_processes = large or (workers or 1) > 1
    # Dask imports from its scratch folder, which by default lies in one that all users share.
    with (
        TemporaryDirectory(prefix="pipeline-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({"temporary-directory": scratch}),
        one_blas_thread(),
        _processes(count, scratch) if on_processes else _threads(count) as connection,
    ):
        yield connection


@contextmanager
def _threads(count: int) -> Iterator[Connection]:
    # To name its in-process addresses, Dask would look up the route to a public DNS server.
    inproc.global_manager._ip = inproc.global_manager._ip or LOOPBACK
    with (
        _scheduler(
            n_workers=1,
            threads_per_worker=count,
            protocol="inproc://",
            security=without_tls(),
            worker_class=LoopbackWorker,
        ) as cluster,
        _connected(cluster) as connection,
    ):
        yield connection


@contextmanager
def _processes(count: int, scratch: str) -> Iterator[Connection]:
    security = Security.temporary()
    with ExitStack() as stack:
        cluster = stack.enter_context(_scheduler(n_workers=0, host=LOOPBACK, security=security))
        connection = stack.enter_context(_connected(cluster))
        failures = stack.enter_context(
            worker_processes(count, cluster.scheduler_address, security, scratch)
        )
        # The first to arrive would otherwise be given all the tasks.
        deadline = time.monotonic() + _START_SECONDS
        while connection.count_workers() < count and time.monotonic() < deadline:
            if failures:
                raise ClusterError(f"a worker process could not start: {failures[0]}")
            time.sleep(0.02)
        yield connection


def _scheduler(**options: Any) -> AbstractContextManager[LocalCluster]:
    return uninterrupted(
        lambda: LocalCluster(scheduler_kwargs=SCHEDULER_OPTIONS, silence_logs=False, **options)
    )


@contextmanager
def _connected(cluster: LocalCluster) -> Iterator[Connection]:
    with uninterrupted(lambda: Client(cluster, set_as_default=False)) as client:
        yield Connection(client, add_dashboard(cluster), lambda: "check this machine's free memory")
