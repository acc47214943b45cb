"""Starting local worker processes, replacing those that die, and ending them.

Dask's own nannies use multiprocessing, which runs the user's script again in every worker.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from distributed import Security
from distributed.system import MEMORY_LIMIT

from pipeline.execution import worker


@contextmanager
def worker_processes(
    count: int, scheduler: str, security: Security, scratch: str
) -> Iterator[list[str]]:
    """Keep `count` workers running. Yields a list that gains the cause if one cannot start."""
    tls = security.get_tls_config_for_role("worker")
    orders = {"scheduler": scheduler, "tls": tls, "scratch": scratch}
    line = json.dumps(orders | {"memory": MEMORY_LIMIT // count})
    failures: list[str] = []
    keepers = [_Keeper(line, failures) for _ in range(count)]
    with ExitStack() as stack:
        for keeper in keepers:
            stack.callback(keeper.stop)
            keeper.start()
        yield failures


class _Keeper(threading.Thread):
    """Keeps one worker running."""

    def __init__(self, orders: str, failures: list[str]) -> None:
        super().__init__(daemon=True)
        self._orders, self._failures = orders, failures
        self._lock = threading.Lock()
        self._stopping = False
        self._process: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        try:
            while process := self._launch():
                if cause := self._follow(process):
                    self._failures.append(cause)
                    return
        except OSError as error:
            self._failures.append(str(error))

    def stop(self) -> None:
        """Kill the worker: all that it wrote was written atomically, so it has nothing to save."""
        with self._lock:
            self._stopping = True
        if self._process:
            self._process.kill()
            self._process.wait()

    def _launch(self) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if self._stopping:
                return None
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0,  # Ctrl-C is for the submitter, which then ends the workers.
            )
            return self._process

    def _follow(self, process: subprocess.Popen[bytes]) -> str:
        """Wait for a worker to end. If it failed before it was ready, return its last words."""
        assert process.stdin
        assert process.stdout
        ready, last = False, ""
        with process:
            with suppress(BrokenPipeError):
                process.stdin.write(f"{self._orders}\n".encode())
            for line in process.stdout:
                last = line.decode(errors="replace").strip() or last
                ready = ready or last == worker.READY
        if ready or process.returncode == -signal.SIGKILL:
            return ""
        return last or f"exit status {process.returncode}"
