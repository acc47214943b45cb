"""Local clusters, and the `cluster:` settings. tests/deploy has the other kinds."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import dask
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

from pipeline.errors import CancelledError, ClusterError, InputError, UsageError
from pipeline.execution import clusters, tasks
from pipeline.execution.clusters import machine_workers
from pipeline.execution.dashboard import SCHEDULER_OPTIONS
from pipeline.execution.on_dask import open_stages
from pipeline.execution.settings import ClusterSettings
from pipeline.settings import load_settings
from tests.processes import PATIENCE, ROOT, listening, running, session, until

GIB = 2**30


def local(workers=None, **options):
    return open_stages(ClusterSettings(workers=workers), **options)


def fail(error):
    raise error


def test_results_come_in_order_and_feed_later_tasks():
    with local() as stages:
        assert stages.map("square", pow, range(20), 2) == [n * n for n in range(20)]
        first = stages.submit("fit", abs, -3)
        second = stages.submit("bootstrap", divmod, 10, first)
        stages.release("fit", [first])
        assert stages.gather("bootstrap", [second]) == [(3, 1)]
    assert stages.seconds.keys() == {"square", "fit", "bootstrap"}


def test_a_tasks_error_arrives_as_itself_and_dask_says_nothing(capfd, caplog):
    with local() as stages:
        with pytest.raises(InputError, match=r"^plate\.bed: cut short$"):
            stages.map("ingest", fail, [InputError("plate.bed: cut short")])
        with pytest.raises(ZeroDivisionError) as unexpected:
            stages.release("fit", [stages.submit("fit", divmod, 1, 0)])
        with pytest.raises(ClusterError, match="out of memory"):
            stages.map("fit", fail, [MemoryError()])
        with pytest.raises(RuntimeError, match="ValueError"):
            stages.map("fit", lambda _: fail(ValueError(threading.Lock())), [0])
    assert "On the worker" in unexpected.value.__notes__[0]
    assert capfd.readouterr() == ("", "")
    assert [r for r in caplog.records if not r.name.startswith("pipeline")] == []


def test_a_failure_after_a_release_is_not_taken_for_a_lost_scheduler():
    with local() as stages:
        for _ in range(5):
            phased = stages.submit("phase", abs, 0)
            painted = stages.submit("paint", abs, phased)
            last = stages.submit("bootstrap", divmod, 1, painted)
            stages.release("phase", [phased])
            stages.release("paint", [painted])
            with pytest.raises(ZeroDivisionError):
                stages.gather("bootstrap", [last])
        assert stages.map("fit", abs, [-1]) == [1]


def test_dasks_own_log_holds_neither_arguments_nor_messages(caplog):
    logger, calls = logging.getLogger("distributed.worker"), "GATTACA"
    logger.addHandler(caplog.handler)
    try:
        with (
            dask.config.set(logging={"distributed": "info"}),
            local() as stages,
            pytest.raises(InputError, match=calls),
        ):
            stages.map("ingest", lambda text: fail(InputError(text)), [calls])
    finally:
        logger.removeHandler(caplog.handler)
    assert "InputError" in caplog.text
    assert calls not in caplog.text


def write_for(path, seconds):
    for _ in range(round(seconds * 100)):
        with path.open("a") as file:
            file.write(".")
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("large", "seconds"), [(False, 1.5), pytest.param(True, 10_000, marks=pytest.mark.slow)]
)
def test_no_task_writes_once_a_cancellation_is_heard(tmp_path, large, seconds):
    """A thread finishes its task. A process is killed, and the cluster can be used again."""

    def cancel(stage, done, total):
        if any(tmp_path.iterdir()):
            raise CancelledError

    with local(1, progress=cancel, large=large) as stages:
        with pytest.raises(CancelledError):
            stages.map("ingest", write_for, [tmp_path / "first", tmp_path / "second"], seconds)
        (begun,) = tmp_path.iterdir()
        begun.unlink()
        assert stages.map("fit", abs, [-1]) == [1]
        time.sleep(0.2)
        assert not any(tmp_path.iterdir())


def test_ctrl_c_while_the_cluster_starts_leaves_nothing_open(monkeypatch):
    def interrupted_start(self, *arguments, **options):
        signal.raise_signal(signal.SIGINT)
        started.append(self)
        start(self, *arguments, **options)

    start, started, before = LocalCluster.__init__, [], set(listening([psutil.Process()]))
    monkeypatch.setattr(LocalCluster, "__init__", interrupted_start)
    with pytest.raises(KeyboardInterrupt), local():
        pytest.fail("the interruption was lost")
    assert [cluster.status.name for cluster in started] == ["closed"]
    assert set(listening([psutil.Process()])) <= before


def test_small_work_listens_only_on_loopback_and_takes_tasks_only_over_tls():
    before = set(listening([psutil.Process()]))
    with local() as stages:
        address = stages.cluster.client.scheduler.address
        assert address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError, match=r"closed|Timed out"):
            Client(address.replace("tls", "tcp"), timeout=0.5, set_as_default=False)
        opened = set(listening([psutil.Process()])) - before
        assert {address.ip for address in opened} == {"127.0.0.1"}
        assert urlsplit(stages.dashboard).port in {address.port for address in opened}
    assert set(listening([psutil.Process()])) <= before


def test_the_dashboard_takes_its_usual_port_or_quietly_another(recwarn, monkeypatch):
    assert SCHEDULER_OPTIONS["dashboard_address"] == "127.0.0.1:8787"
    with socket.create_server(("127.0.0.1", 0)) as spare:  # 8787 may be someone else's.
        port = spare.getsockname()[1]
    monkeypatch.setitem(SCHEDULER_OPTIONS, "dashboard_address", f"127.0.0.1:{port}")
    with local() as first, local() as second:
        assert urlsplit(first.dashboard).port == port != urlsplit(second.dashboard).port
    assert [str(warning.message) for warning in recwarn] == []


def test_a_local_cluster_ignores_certificates_meant_for_another():
    standing = dask.config.collect([str(ROOT / "deploy/dask.yaml")], env={})
    merged = dask.config.merge(dask.config.config, standing)
    with dask.config.set(merged), local() as stages:
        assert stages.map("fit", abs, [-1]) == [1]


@pytest.mark.parametrize(
    ("cores", "memory", "workers"), [(8, 64 * GIB, 8), (64, 16 * GIB, 8), (4, GIB, 1)]
)
def test_the_cluster_fits_the_machine(cores, memory, workers):
    assert machine_workers(cores, memory) == workers


def test_a_worker_that_joins_late_is_still_checked(tmp_path):
    elsewhere = {"submitter": ("elsewhere", 1)}
    for workflow, message in (
        (tasks.Workflow(code="c0ffee", **elsewhere), "pipeline code .* this machine has c0ffee"),
        (tasks.Workflow((tmp_path / "unmounted",), **elsewhere), "cannot see .*unmounted"),
    ):
        with pytest.raises(tasks.TaskError) as failure:
            tasks.run_task(tasks.Call.of(workflow, (tmp_path / "ran").touch, ()))
        with pytest.raises(ClusterError, match=message):
            raise failure.value.original()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workers: 0", "line 1: workers"),
        ("scheduler: tls://localhost\njobs: {system: slurm}", "keep one"),
        ("jobs:\n  system: slurm\n  memory: 4", "line 3: .* such as 4GiB"),
        ("jobs:\n  system: slurm\n  queue: a; b", "line 3: jobs.queue"),
        ("memory: 8GiB\njobs: {system: slurm}", "move it into `jobs`"),
        ("jobs: {system: slurm, folder: my jobs}", "plainer path"),
        ("tls: {ca_file: ca.pem}", "tls.cert is missing"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, text, message):
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_settings(tmp_path / "cluster.yaml", ClusterSettings)


def test_the_command_line_chooses_the_kind_of_cluster():
    jobs, joined = ClusterSettings(jobs={"system": "SLURM"}), ClusterSettings(scheduler="localhost")
    assert jobs.overridden("localhost", None) == joined
    assert jobs.overridden(None, 4) == ClusterSettings(jobs={"system": "slurm"}, workers=4)
    assert joined.overridden(None, 4) == ClusterSettings(workers=4)
    assert joined.overridden(None, None) == joined


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    ("address", "error", "message"),
    [
        ("127.0.0.1:{}", ClusterError, "no scheduler answers at tcp://127.0.0.1"),
        ("tls://127.0.0.1:{}", UsageError, "needs a client certificate"),
        ("http://127.0.0.1:{}/status", UsageError, "not a scheduler's address"),
        ("127.0.0.1:port", UsageError, "not a scheduler's address"),
    ],
)
def test_a_wrong_address_is_one_line(closed_port, address, error, message):
    settings = ClusterSettings(scheduler=address.format(closed_port), timeout=0.2)
    with pytest.raises(error, match=message), open_stages(settings):
        pass


def test_another_machine_is_not_joined_in_the_clear_unless_asked(closed_port, monkeypatch):
    assert not clusters._is_this_machine("192.0.2.1")  # This only parses: nothing is sent.
    monkeypatch.setattr(clusters, "_is_this_machine", lambda host: False)
    given = {"scheduler": f"127.0.0.1:{closed_port}", "timeout": 0.2}
    with pytest.raises(UsageError, match="in the clear"), open_stages(ClusterSettings(**given)):
        pass
    with (
        pytest.raises(ClusterError, match="no scheduler answers"),
        open_stages(ClusterSettings(**given, unencrypted=True)),
    ):
        pass


def meet(name, folder):
    """Returns only if another task runs at the same time."""
    (folder / name).touch()
    until(lambda: len(list(folder.iterdir())) == 2, "the other task")
    import scipy.linalg  # noqa: F401 (a second BLAS, loaded late)

    return os.getpid(), {pool["num_threads"] for pool in threadpool_info()}


@pytest.mark.slow
def test_workers_are_parallel_private_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with local(2) as stages:
        (first, threads), (second, _) = stages.map("fit", meet, "ab", tmp_path)
        workers = {psutil.Process(first), psutil.Process(second)}
        assert len(workers & set(psutil.Process().children())) == 2
        assert threads == {1}
        assert {address.ip for address in listening(workers)} == {"127.0.0.1"}
        address = stages.cluster.client.scheduler.address
        assert address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError, match="closed"):
            Client(address.replace("tls", "tcp"), timeout=1, set_as_default=False)
    assert not any(worker.is_running() for worker in workers)
    assert os.environ["OPENBLAS_NUM_THREADS"] == "2"


@pytest.mark.slow
def test_a_task_that_kills_its_workers_is_named():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        local(1, large=True) as stages,
        pytest.raises(ClusterError, match="a task of kinship killed every worker"),
    ):
        stages.map("kinship", signal.raise_signal, [signal.SIGKILL])


@pytest.mark.slow
def test_a_worker_is_replaced_however_long_that_takes():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        open_stages(ClusterSettings(workers=1, timeout=20), large=True) as stages,
    ):
        (first,) = stages.gather("fit", [stages.submit("fit", os.getpid)])
        os.kill(first, signal.SIGKILL)
        assert stages.gather("fit", [stages.submit("fit", os.getpid)]) != [first]


def overeat(marker):
    """The first time, take 1 GiB and keep it."""
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        hoard = b"x" * GIB
        time.sleep(PATIENCE)
        return len(hoard)
    return os.getpid()


@pytest.mark.slow
def test_a_worker_that_exceeds_its_memory_is_stopped_and_replaced(tmp_path, capfd):
    with open_stages(ClusterSettings(workers=1, memory="600MiB")) as stages:
        (second,) = stages.map("fit", overeat, [tmp_path / "pid"])
        first = int((tmp_path / "pid").read_text())
        assert psutil.Process(second).parent() == psutil.Process()
        assert not psutil.pid_exists(first)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_worker_that_cannot_start_says_why():
    with (
        dask.config.set({"distributed.worker.preload": ["raise ImportError('broken')"]}),
        pytest.raises(ClusterError, match=r"could not start: .*broken"),
        local(2),
    ):
        pass


SCRIPT = """
import sys

def refuse_strangers(event, arguments):
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        print("reached for", arguments[1])
        raise PermissionError

sys.addaudithook(refuse_strangers)
from pipeline.execution.settings import ClusterSettings
from pipeline.execution.on_dask import open_stages

for workers in (None, 2):
    with open_stages(ClusterSettings(workers=workers)) as stages:
        print(stages.map("double", lambda number: 2 * number, [1, 2]))
"""


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_and_stays_on_loopback(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running(sys.executable, tmp_path / "script.py", **pipes) as script:
        assert script.communicate(timeout=PATIENCE) == ("[2, 4]\n[2, 4]\n", "")
        until(lambda: not session(script), "its processes to end")
