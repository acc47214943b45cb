"""The dashboard of a scheduler that we start: on loopback, and loaded when first visited."""

from typing import Any

import dask
from distributed import SpecCluster
from distributed.diagnostics.task_stream import TaskStreamPlugin

from pipeline.execution.configuration import LOOPBACK

_PORT = 8787

SCHEDULER_OPTIONS = {
    "dashboard": False,
    "dashboard_address": f"{LOOPBACK}:{_PORT}",  # If that port is taken, Dask picks a free one.
}

_ORIGINS = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"


def add_dashboard(cluster: SpecCluster) -> str:
    """Give a dashboard to a cluster that was started with `SCHEDULER_OPTIONS`; its address."""
    scheduler: Any = cluster.scheduler
    if TaskStreamPlugin.name not in scheduler.plugins:  # So that it shows the earlier tasks too.
        scheduler.add_plugin(TaskStreamPlugin(scheduler))
    scheduler.http_application.applications.append(_OnFirstVisit(scheduler))
    return f"http://{LOOPBACK}:{scheduler.http_server.port}/status"


class _OnFirstVisit:
    """Stands in for the dashboard, since importing Bokeh takes longer than starting a cluster."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def find_handler(self, request: Any, **options: Any) -> Any:
        from distributed.dashboard.scheduler import connect

        router, server = self._scheduler.http_application, self._scheduler.http_server
        router.applications.remove(self)
        # By default any web page that the user has open may read it through a websocket.
        ports = {server.port, _PORT}  # The second may be the near end of a tunnel.
        origins = [f"{host}:{port}" for host in (LOOPBACK, "localhost") for port in ports]
        with dask.config.set({_ORIGINS: origins}):
            connect(router, server, self._scheduler)
        return router.find_handler(request, **options)
