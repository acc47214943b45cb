"""Starting or joining a Dask cluster."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import dask

from pipeline.execution.configuration import DASK_SETTINGS
from pipeline.execution.connection import Connection
from pipeline.execution.existing import join_scheduler
from pipeline.execution.jobs import start_jobs
from pipeline.execution.local import start_local
from pipeline.execution.settings import ClusterSettings

_DASK_LOGGERS = (
    *("asyncio", "bokeh", "dask_jobqueue"),
    *("distributed", "distributed.client", "tornado", "tornado.application"),
)


@contextmanager
def open_cluster(settings: ClusterSettings, *, large: bool = False) -> Iterator[Connection]:
    """The cluster that the settings describe. One that we start ends with the block.

    Args:
        large: Whether the work repays the seconds that local worker processes take to start.
    """
    cluster: AbstractContextManager[Connection]
    if settings.scheduler:
        cluster = join_scheduler(settings.scheduler, settings)
    elif settings.jobs:
        cluster = start_jobs(settings.jobs, settings.workers)
    else:
        cluster = start_local(settings.workers, large=large)
    with dask.config.set(DASK_SETTINGS), _quiet(), cluster as connection:
        yield connection


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back Dask's own account of failures, which reach the caller as exceptions anyway.

    Whoever has set Dask's `logging` key wants that account, and gets it.
    """
    with ExitStack() as stack:
        if not dask.config.get("logging", None):
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"(bokeh|dask_jobqueue|distributed)\b")
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            for logger in map(logging.getLogger, _DASK_LOGGERS):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)
        yield
