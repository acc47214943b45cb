"""Starting a local Dask cluster, joining an existing one, and the connection to either."""

import asyncio
import ipaddress
import logging
import os
import pkgutil
import signal
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from multiprocessing import resource_tracker
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any, cast
from urllib.parse import urlsplit

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster, Security
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

import pipeline
from pipeline.errors import ClusterError, UsageError, require_file
from pipeline.execution.dashboard import LOOPBACK, SCHEDULER_OPTIONS, serve_dashboard
from pipeline.execution.settings import (
    MIN_WORKER_BYTES,
    ONE_THREAD,
    WORKER_BYTES,
    ClusterSettings,
    TlsSettings,
)
from pipeline.execution.tasks import Workflow, cancel_tasks, prepare_worker, require_same

log = logging.getLogger(__name__)

SCHEDULER_LOST = "the scheduler was lost; restart it and resume"
SILENT = logging.CRITICAL + 1

# What a worker uses for a plate of 96 x 700,000 and its panel, with room to spare.
_USUAL_WORKER_BYTES = 2 * 2**30
_DEFAULT_PORT = 8786
_CONNECT_SECONDS = 10
_REPLY_SECONDS = 120
_GRACE_SECONDS = 1  # For a cancelled task to end by itself: about what a new worker takes to start.


@dataclass(frozen=True)
class Connection:
    """An open cluster.

    Attributes:
        dashboard: Its address, or nothing.
        remedy: What to do if there are no workers.
        owns_workers: Whether they are processes that serve only us, and so may be killed.
    """

    client: Client
    dashboard: str
    remedy: Callable[[], str]
    owns_workers: bool = False

    @property
    def lost(self) -> bool:
        return bool(self.client.status != "running")

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The client's event loop, which runs on another thread."""
        return cast("asyncio.AbstractEventLoop", cast("Any", self.client.loop).asyncio_loop)

    def count_workers(self) -> int:
        """How many are taking tasks. One that has paused for want of memory is not."""
        scheduler: Any = self.client.scheduler
        return len(self._ask(lambda: scheduler.ncores_running()))

    def check(self, workflow: Workflow) -> None:
        """Raise a ClusterError unless the scheduler and the workers can run the workflow."""
        for what, name, wanted in (
            ("pipeline", "pipeline:__version__", pipeline.__version__),
            ("pipeline code", "pipeline.execution.checkpoint:CODE_DIGEST", workflow.code),
            ("distributed", "distributed:__version__", version("distributed")),
        ):
            # A function of the standard library, since ours may not be there to be called.
            for worker, found in self._on_workers(pkgutil.resolve_name, name).items():
                require_same(f"worker {worker}", what, found, wanted)
            try:
                found = self.client.run_on_scheduler(pkgutil.resolve_name, name)
            except (ImportError, AttributeError) as error:
                found = error
            require_same("the scheduler", what, found, wanted)
        for outcome in self._on_workers(prepare_worker, workflow).values():
            if isinstance(outcome, Exception):
                raise outcome

    def cancel(self, workflow: Workflow, futures: Sequence[Future[Any]]) -> None:
        """Return once no task of the workflow runs on any worker, or ever will."""

        def running(kill: bool = False) -> int:
            counts = self._on_workers(cancel_tasks, workflow, kill).values()
            return sum(count for count in counts if isinstance(count, int))

        # The scheduler drops tasks that nobody wants. `Client.cancel` would make it drop the
        # client too, if one of them had been released already.
        for future in futures:
            future.release()
        with suppress(ClusterError):  # Workers that have lost their scheduler close anyway.
            deadline = time.monotonic() + _GRACE_SECONDS
            while running() and time.monotonic() < deadline:
                time.sleep(0.05)
            if count := running(kill=self.owns_workers):
                log.info("Waiting for running tasks to end: %d. Ctrl-C stops waiting.", count)
                while running():
                    time.sleep(0.2)

    def _on_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's result or exception. One that dies meanwhile is left out."""
        replies = self._ask(self.client.run, function, *arguments, on_error="return")
        return {worker: got for worker, got in replies.items() if not isinstance(got, OSError)}

    def _ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        async def ask() -> Any:
            return await request(*arguments, **options)

        if self.lost:
            raise ClusterError(SCHEDULER_LOST)
        try:
            return self.client.sync(ask, callback_timeout=_REPLY_SECONDS)
        except OSError as error:
            raise ClusterError(SCHEDULER_LOST) from error


def machine_workers(cores: int, memory: int, each: int | None = None) -> int:
    """One for each core, as far as `memory` allows at `each` bytes a worker."""
    return max(1, min(cores, memory // (each or _USUAL_WORKER_BYTES)))


@contextmanager
def start_local(settings: ClusterSettings, *, large: bool) -> Iterator[Connection]:
    """A cluster on loopback, with a certificate of its own so that no other user can send code.

    Small work runs on threads of this process. Large work runs on processes, each with a nanny
    that replaces it if it dies or exceeds its memory.
    """
    # Dask's figures heed a container's limits.
    count = settings.workers or machine_workers(CPU_COUNT, MEMORY_LIMIT, settings.memory)
    if count > (most := max(1, MEMORY_LIMIT // MIN_WORKER_BYTES)):
        raise UsageError(f"{count:,} workers cannot fit in this machine; use at most {most:,}")
    # Threads share one interpreter and its memory, so a number or a limit asks for processes.
    processes = large or (settings.workers or 1) > 1 or bool(settings.memory)
    # Workers seldom peak together, so each may take more than an equal share of a small machine.
    limit = settings.memory or max(MEMORY_LIMIT // count, WORKER_BYTES)
    with ExitStack() as stack:
        # Dask imports from its scratch folder, which by default lies in one that all users share.
        scratch = TemporaryDirectory(prefix="pipeline-", ignore_cleanup_errors=True)
        stack.enter_context(dask.config.set({"temporary-directory": stack.enter_context(scratch)}))
        # Dask would close for good a nanny whose worker is absent 15 s after any of its deaths.
        stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "52w"}))
        stack.enter_context(_environment(ONE_THREAD))  # For the libraries that have yet to load.
        stack.enter_context(threadpool_limits(1))
        if processes:
            stack.enter_context(_spawning_workers())
        start = partial(
            _local_cluster,
            processes=processes,
            n_workers=count if processes else 1,
            threads_per_worker=1 if processes else count,
            memory_limit=limit if processes else 0,
        )
        cluster = stack.enter_context(uninterrupted(start))
        client = stack.enter_context(uninterrupted(lambda: Client(cluster, set_as_default=False)))
        if not processes:  # By then a task still runs only if the user would not wait for it.
            stack.callback(cluster.sync, cluster.workers[0].close, executor_wait=False)
        dashboard = serve_dashboard(cluster.scheduler)
        yield Connection(client, dashboard, lambda: "check this machine's free memory", processes)


def _local_cluster(**workers: Any) -> LocalCluster:
    try:
        with _terminal_signals_blocked():
            return LocalCluster(
                host=LOOPBACK,
                security=Security.temporary(),
                scheduler_kwargs=SCHEDULER_OPTIONS,
                silence_logs=False if dask.config.get("logging", None) else SILENT,
                **workers,
            )
    except RuntimeError as error:
        raise ClusterError(f"a local worker could not start: {error.__cause__ or error}") from error


@contextmanager
def _terminal_signals_blocked() -> Iterator[None]:
    """Shield the threads and processes that start meanwhile from Ctrl-C and a hang-up.

    Those reach every process of the terminal, and are for this one, which then closes the others.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _spawning_workers() -> Iterator[None]:
    """Let multiprocessing start workers without running the user's script again in each."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = main.__spec__, ModuleSpec("__main__", None)  # A name that it skips.
    try:
        # The tracker would warn of the semaphores that it clears up after a killed submitter.
        # Starting it unblocks signals, so that cannot be left until `_local_cluster`.
        with _environment({"PYTHONWARNINGS": "ignore"}):
            with _terminal_signals_blocked():
                resource_tracker.ensure_running()
            yield
    finally:
        main.__spec__ = spec


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while. Nannies set PYTHONHASHSEED, which is put back too."""
    before = {name: os.environ.get(name) for name in (*variables, "PYTHONHASHSEED")}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def join_scheduler(address: str, settings: ClusterSettings) -> Iterator[Connection]:
    """Connect to a scheduler that someone else runs, over TLS unless it is on this machine."""
    scheme, host, port = _parse(address, "tls" if settings.tls else "tcp")
    address = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    if scheme == "tls":
        security = _credentials(address, settings.tls)
    elif settings.tls:
        raise UsageError(f"{address} would not use the certificates in `tls`; start it with tls://")
    elif settings.unencrypted or _is_this_machine(host):
        # A bare `Security` would take the certificates in Dask's own configuration.
        security = Security(require_encryption=False, tls_ca_file=None)
    else:
        raise UsageError(
            f"{address} would carry genotypes over the network in the clear; "
            "use tls://, or set `unencrypted: true` in `cluster:`"
        )
    timeout = min(settings.patience, _CONNECT_SECONDS)
    connect = partial(Client, address, timeout=timeout, security=security, set_as_default=False)
    with ExitStack() as stack:
        try:
            client = stack.enter_context(uninterrupted(connect))
        except OSError as error:
            raise ClusterError(_diagnose(address, host, port, error)) from error
        served = "dashboard" in client.scheduler_info().get("services", {})
        yield Connection(
            client,
            client.dashboard_link if served else "",
            lambda: f"start some with `dask worker {address}`",
        )


def _parse(address: str, default_scheme: str) -> tuple[str, str, int]:
    wrong = UsageError(f"{address!r} is not a scheduler's address; write it as tls://HOST:PORT")
    try:
        parts = urlsplit(address if "://" in address else f"{default_scheme}://{address}")
        port = parts.port or _DEFAULT_PORT
    except ValueError as error:
        raise wrong from error
    if parts.scheme not in ("tcp", "tls") or not parts.hostname:
        raise wrong
    return parts.scheme, parts.hostname, port


def _credentials(address: str, tls: TlsSettings | None) -> Security:
    """The certificates in the settings or, failing those, in Dask's own configuration."""
    files = (
        {"tls_ca_file": tls.ca_file, "tls_client_cert": tls.cert, "tls_client_key": tls.key}
        if tls
        else {}
    )
    for path in files.values():
        require_file(path, "check `tls` in `cluster:`")
    security = Security(require_encryption=True, **{key: str(path) for key, path in files.items()})
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise UsageError(
            f"the certificate for {address} cannot be used ({error.strerror}); "
            "`ca_file`, `cert` and `key` must be readable PEM files, and the key the certificate's"
        ) from error
    if not context:
        raise UsageError(f"{address} needs a client certificate; add `tls` to `cluster:`")
    return security


def _is_this_machine(host: str) -> bool:
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError) as error:
        raise ClusterError(f"no machine is named {host}; check the scheduler's address") from error
    own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    return all(address in own or ipaddress.ip_address(address).is_loopback for address in found)


def _diagnose(address: str, host: str, port: int, error: BaseException) -> str:
    """Why connecting failed. Dask reports most causes alike, as a timeout or a closed stream."""
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return f"no scheduler answers at {address}; start it, or check the address"
    if address.startswith("tcp"):
        return f"{address} refused the connection; if the scheduler uses TLS, use tls:// and `tls`"
    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        reason = error.__cause__.verify_message
        return f"the certificate of {address} is not trusted ({reason}); check `ca_file`"
    return f"{address} refused our certificate, or does not use TLS; check `cert` and its expiry"


@contextmanager
def uninterrupted[T](make: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
    """`with make()`, where a signal during the entry or the exit takes effect after it.

    A scheduler or a client that is interrupted half made cannot be closed, and hangs the exit.
    """
    stack = ExitStack()
    try:
        with signals_deferred():
            made = stack.enter_context(make())
        yield made
    finally:
        with signals_deferred():
            stack.close()


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold back one signal. A second gets through, for whoever will not wait.

    The handlers are put back afterwards, whatever the block did to them.
    """
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        yield  # Signals are not raised here.
        return
    handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}
    held: list[int] = []

    def hold(number: int, frame: FrameType | None) -> None:
        if held:
            handlers[signal.Signals(number)](number, frame)
        held.append(number)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
