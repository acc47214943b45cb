"""A local worker. Run as a program, it reads its orders from standard input.

It lives only as long as that input is open, so it cannot outlive whoever started it.
"""

import asyncio
import gc
import json
import os
import sys
import threading
from typing import Any

import dask
from distributed import Security, Worker

from pipeline.execution.configuration import DASK_SETTINGS, LOOPBACK

READY = "The worker has joined its scheduler."


class LoopbackWorker(Worker):
    """Every worker serves its health over HTTP, by default on all interfaces."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options |= {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
        super().__init__(*arguments, **options)


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    dask.config.set(DASK_SETTINGS)
    gc.set_threshold(100_000)  # Libraries load faster with fewer collections.
    asyncio.run(_work(**orders))


async def _work(scheduler: str, tls: dict[str, str], scratch: str, memory: int) -> None:
    worker = await LoopbackWorker(
        scheduler,
        host=LOOPBACK,
        protocol="tls",
        security=Security(
            tls_ca_file=tls["ca_file"], tls_worker_cert=tls["cert"], tls_worker_key=tls["key"]
        ),
        nthreads=1,
        memory_limit=memory,
        local_directory=scratch,
    )
    print(READY, flush=True)  # noqa: T201 (to the parent, not to a terminal)
    await worker.finished()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
