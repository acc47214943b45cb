"""Workers as jobs of Slurm or its kin, through dask-jobqueue, always with mutual TLS."""

import asyncio
import math
import shlex
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Scheduler, SchedulerPlugin, Security, Status

from pipeline.errors import ClusterError, UsageError
from pipeline.execution.clusters import Connection, signals_deferred, uninterrupted
from pipeline.execution.dashboard import LOOPBACK, SCHEDULER_OPTIONS, serve_dashboard
from pipeline.execution.settings import ONE_THREAD, WORKER_CONFIG, JobSettings

# Each system's class in dask-jobqueue, and its word for an account.
_SYSTEMS = {
    "slurm": ("SLURMCluster", "account"),
    "pbs": ("PBSCluster", "account"),
    "moab": ("MoabCluster", "account"),
    "sge": ("SGECluster", "project"),
    "lsf": ("LSFCluster", "project"),
    "oar": ("OARCluster", "project"),
}


@contextmanager
def start_jobs(settings: JobSettings, workers: int | None) -> Iterator[Connection]:
    """Run a scheduler in this process, and submit jobs for its workers (by default, one job)."""
    cluster_type = cluster_class(settings.system)
    if not shutil.which(command := cluster_type.job_cls.submit_command):
        raise UsageError(f"{command} is not on the PATH; submit from the cluster's login node")
    jobs = math.ceil((workers or 1) / settings.workers_per_job)
    settings.folder.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(dir=settings.folder, ignore_cleanup_errors=True) as folder,
        dask.config.set({"temporary-directory": folder}),
        uninterrupted(lambda: _start_scheduler(cluster_type, settings, folder)) as cluster,
        uninterrupted(lambda: Client(cluster, set_as_default=False)) as client,
    ):
        dashboard = serve_dashboard(cluster.scheduler)
        cluster.scheduler.add_plugin(_Replacement(cluster))
        _submit(cluster, jobs)
        yield Connection(client, dashboard, lambda: _remedy(Path(folder)), owns_workers=True)


def job_options(settings: JobSettings, folder: str) -> dict[str, Any]:
    """What dask-jobqueue needs to write a job's script."""
    environment = ONE_THREAD | {
        "DASK_" + key.upper().replace(".", "__"): value for key, value in WORKER_CONFIG.items()
    }
    exports = [f"export {name}={shlex.quote(str(value))}" for name, value in environment.items()]
    return {
        "job_name": "pipeline",
        "queue": settings.queue,
        _SYSTEMS[settings.system][1]: settings.account,
        "walltime": settings.walltime,
        "cores": settings.workers_per_job,
        "processes": settings.workers_per_job,
        "memory": f"{settings.workers_per_job * settings.memory}B",
        "job_extra_directives": list(settings.directives),
        "job_script_prologue": [*settings.prologue, *exports],
        "python": f"{shlex.quote(sys.executable)} -P",
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"],
        "log_directory": folder,
    } | _requests(settings)


def _requests(settings: JobSettings) -> dict[str, Any]:
    """The options that reserve cores and memory, where dask-jobqueue's own do not.

    What the site's jobqueue.yaml or the `directives` say takes precedence over our defaults.
    """
    cores, mebibytes = settings.workers_per_job, math.ceil(settings.memory / 2**20)
    site = dask.config.get(f"jobqueue.{settings.system}", {})

    def directive(text: str, unless: str) -> dict[str, Any]:
        ours = [] if any(unless in given for given in settings.directives) else [text]
        return {"job_extra_directives": [*ours, *settings.directives]}

    match settings.system:
        case "sge":  # It counts memory by the slot, and more slots need a parallel environment.
            memory = f"{settings.memory_resource or 'mem_free'}={mebibytes}M"
            slots = directive(f"-pe smp {cores}", unless="-pe ") if cores > 1 else {}
            return slots | {"resource_spec": site.get("resource-spec") or memory}
        case "oar":
            name = settings.memory_resource or site.get("memory-per-core-property-name")
            return {"memory_per_core_property_name": name or "memcore"}
        case "moab":  # dask-jobqueue would write PBS Pro's `select`, which Torque does not have.
            request = f"nodes=1:ppn={cores},mem={cores * mebibytes}mb"
            return {"resource_spec": site.get("resource-spec") or request}
        case "lsf":  # Its -M limits memory without reserving it, and its -W takes no seconds.
            reserve = directive(f'-R "rusage[mem={mebibytes}MB/task]"', unless="rusage[mem")
            return reserve | {"walltime": ":".join(settings.walltime.split(":")[:2])}
    return {}


def cluster_class(system: str) -> Any:
    """dask-jobqueue's class for a batch system."""
    try:
        with signals_deferred():  # The import makes Ctrl-C exit with status 0, which this undoes.
            import dask_jobqueue
    except ImportError as error:
        raise UsageError("`jobs` needs dask-jobqueue; install pipeline's `hpc` extra") from error
    return getattr(dask_jobqueue, _SYSTEMS[system][0])


def _start_scheduler(cluster_type: Any, settings: JobSettings, folder: str) -> Any:
    host = settings.host or socket.gethostname()
    try:
        socket.create_server((host, 0)).close()
    except OSError as error:
        raise UsageError(
            f"cannot listen on {host} ({error.strerror}); set `host` to this machine's address"
        ) from error

    class Job(cluster_type.job_cls):  # type: ignore[misc]
        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # Dask insists on this, and dask-jobqueue omits it.

    return cluster_type(
        job_cls=Job,
        security=Security.temporary(),
        # Given the default `tls://`, a worker takes the address that leads to the internet, and
        # not the one that leads to its scheduler.
        protocol="tls",
        shared_temp_directory=folder,
        scheduler_options=SCHEDULER_OPTIONS | {"host": host},
        silence_logs=False,
        **job_options(settings, folder),
    )


def _submit(cluster: Any, jobs: int) -> None:
    """Submit the jobs and hear whether they were accepted, which `scale` alone does not."""

    async def submit() -> None:
        await cluster.scale(jobs=jobs)
        await cluster

    try:
        cluster.sync(submit)
    except RuntimeError as error:
        answer = " ".join(str(error).rpartition("stderr:")[2].split())
        raise ClusterError(f"the job was refused ({answer}); check `jobs` in `cluster:`") from error


class _Replacement(SchedulerPlugin):
    """Submits a job for each whose workers came and then all went, as at its time limit."""

    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._jobs: dict[str, str] = {}  # Each present worker's.

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        name = str(scheduler.workers[worker].name)  # Its job's, numbered if the job has several.
        self._jobs[worker] = name if name in self._cluster.worker_spec else name.rpartition("-")[0]

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        # A job restarts a worker that dies, so it gets time for that.
        delay = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        asyncio.get_running_loop().call_later(delay, self._replace, self._jobs.pop(worker, ""))

    def _replace(self, job: str) -> None:
        wanted = self._cluster.worker_spec
        if job in wanted and job not in self._jobs.values():
            wanted.update(self._cluster.new_worker_spec())  # First, so that its name is new.
            del wanted[job]
            self._cluster.scale(jobs=len(wanted))


def _remedy(folder: Path) -> str:
    outputs = (path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != ".")
    for output in outputs:
        if lines := output.read_text(errors="replace").strip().splitlines():
            return f"a job's last output was {lines[-1]!r}; check `host` and `prologue`"
    return f"look at the queue, check that the nodes see {folder.parent}, or raise `timeout`"
