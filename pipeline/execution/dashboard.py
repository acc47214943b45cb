"""Dask's dashboard, on loopback and for its owner only.

A standing scheduler gets the same protection by preloading this module, as deploy/dask.yaml does.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from distributed import Scheduler
from distributed.diagnostics.task_stream import TaskStreamPlugin
from tornado.httputil import HTTPServerRequest
from tornado.routing import Matcher, Rule
from tornado.web import RequestHandler

LOOPBACK = "127.0.0.1"

# If the port is taken, Dask picks a free one. `serve_dashboard` supplies the pages.
SCHEDULER_OPTIONS = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:8787"}

_TCP_TABLE = Path("/proc/net/tcp")
_ESTABLISHED = "01"


def serve_dashboard(scheduler: Any) -> str:
    """Give a dashboard to a scheduler that has `SCHEDULER_OPTIONS`, and return its address."""
    if TaskStreamPlugin.name not in scheduler.plugins:  # So that it shows the earlier tasks too.
        scheduler.add_plugin(TaskStreamPlugin(scheduler))
    _restrict(scheduler, loaded=False)
    return f"http://{LOOPBACK}:{scheduler.http_server.port}/status"


def dask_setup(scheduler: Scheduler) -> None:
    """Dask's preload hook. A dashboard that was opened to the network stays open."""
    if scheduler.services["dashboard"].address == LOOPBACK:
        _restrict(scheduler, loaded=True)


def _restrict(scheduler: Any, *, loaded: bool) -> None:
    scheduler.http_application.add_handlers(".*", [Rule(_Stranger(scheduler, loaded), _Forbidden)])


class _Stranger(Matcher):
    """Matches the requests of other users, and of other sites' pages in the owner's browser."""

    def __init__(self, scheduler: Any, loaded: bool) -> None:
        self._scheduler, self._loaded = scheduler, loaded

    def match(self, request: HTTPServerRequest) -> dict[str, Any] | None:
        scheduler, connection = self._scheduler, request.connection
        own_origin = f"{request.protocol}://{request.host}"
        if not (
            request.host_name in (LOOPBACK, "localhost")
            and request.headers.get("Origin", own_origin) == own_origin
            and _is_owner(connection.context.address, scheduler.http_server.port)  # type: ignore[union-attr]
        ):
            return {}
        if not self._loaded:
            # `dashboard=True` does this at the start. Importing Bokeh takes 0.46 CPU seconds,
            # which every batch would then pay, though few are watched.
            from distributed.dashboard.scheduler import connect

            connect(scheduler.http_application, scheduler.http_server, scheduler)
            self._loaded = True
        return None


class _Forbidden(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish(f"Only the user who started this cluster may watch it, at {LOOPBACK}.\n")


def _is_owner(client: tuple[str, int], port: int) -> bool:
    """Whether the far end of a connection to our `port` is this user's or root's."""
    if _TCP_TABLE.exists():
        ends = [
            f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{number:04X}"
            for host, number in (client, (LOOPBACK, port))
        ]
        rows = map(str.split, _TCP_TABLE.read_text().splitlines())
        users = {int(row[7]) for row in rows if row[1:4] == [*ends, _ESTABLISHED]}
        return bool(users & {os.getuid(), 0})
    for process in psutil.process_iter():  # macOS has no such table.
        with suppress(psutil.Error):
            if process.uids().real == os.getuid() and any(
                (end.laddr, end.raddr) == (client, (LOOPBACK, port))
                for end in process.net_connections()
            ):
                return True
    return False
