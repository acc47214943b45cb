"""`dask scheduler` and `dask worker`, with deploy/dask.yaml and deploy/certificates.sh."""

import json
import shutil
import socket
import ssl
import stat
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from threadpoolctl import threadpool_info

from pipeline import __version__
from pipeline.errors import ClusterError, InputError, UsageError
from pipeline.execution.checkpoint import CODE_DIGEST
from pipeline.execution.on_dask import open_stages
from pipeline.execution.settings import ClusterSettings
from tests.processes import ROOT, StandingCluster, client_tls, make_certificates, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = StandingCluster.at(tmp_path_factory.mktemp("cluster"))
    with cluster.scheduler("--dashboard"):
        yield cluster


def refusal(cluster, shared=(), error=ClusterError, **changes):
    settings = ClusterSettings(**cluster.settings | changes)
    with pytest.raises(error) as refused, open_stages(settings, shared=shared):
        pass
    (line,) = str(refused.value).splitlines()
    return line


def test_keys_are_private_and_renewal_keeps_the_authority(tmp_path):
    folder = make_certificates(tmp_path / "my keys")
    before = {path: path.read_bytes() for path in folder.rglob("*.pem")}
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in folder.rglob("*"))
    make_certificates(folder)
    changed = {path.name for path, content in before.items() if path.read_bytes() != content}
    assert changed == {"cert.pem", "key.pem"}
    verify = "openssl", "verify", "-x509_strict", "-CAfile", "client/ca.pem", "worker/cert.pem"
    subprocess.run(verify, cwd=folder, check=True)


def test_a_client_without_a_certificate_is_refused(cluster):
    """The same handshake twice: the scheduler's greeting comes only with the certificate."""
    tls, address = client_tls(cluster.certificates), urlsplit(cluster.address)
    context = ssl.create_default_context(cafile=tls["ca_file"])
    context.check_hostname = False

    def greeting():
        with context.wrap_socket(
            socket.create_connection((address.hostname, address.port))
        ) as peer:
            return peer.recv(1)

    with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
        greeting()
    context.load_cert_chain(tls["cert"], tls["key"])
    assert greeting()


def test_each_mistake_with_certificates_is_named(cluster, tmp_path):
    ours, theirs = client_tls(cluster.certificates), client_tls(make_certificates(tmp_path))
    plain = cluster.address.replace("tls", "tcp")
    assert "not trusted" in refusal(cluster, tls=theirs, timeout=2)
    stranger = theirs | {"ca_file": ours["ca_file"]}
    assert "refused our certificate" in refusal(cluster, tls=stranger, timeout=2)
    assert "uses TLS" in refusal(cluster, scheduler=plain, tls=None, timeout=2)
    assert "tls://" in refusal(cluster, error=UsageError, scheduler=plain)
    assert "PEM" in refusal(cluster, error=UsageError, tls=ours | {"key": theirs["key"]})
    assert "no such file" in refusal(cluster, error=UsageError, tls=ours | {"key": "lost.pem"})


def test_no_worker_arrives(cluster):
    assert refusal(cluster, timeout=1).startswith("no worker for 1 s; start some")


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("__version__ = '0.0.1'", "has pipeline 0.0.1"),
        ("raise ModuleNotFoundError('pipeline')", "lacks pipeline"),
    ],
)
def test_a_worker_of_another_release_is_named(cluster, tmp_path, package, cause):
    (tmp_path / "pipeline.py").write_text(package)
    with cluster.worker(env={"PYTHONPATH": str(tmp_path)}):
        assert f"{cause}, and this machine has {__version__}" in refusal(cluster)


def test_a_worker_of_the_same_version_with_other_code_is_named(cluster, tmp_path):
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    settings = ClusterSettings(**cluster.settings)
    with cluster.worker(env={"PYTHONPATH": str(tmp_path)}), open_stages(settings) as stages:
        assert stages.map("fit", abs, [-1]) == [1]
    with (tmp_path / "pipeline/compiled.py").open("a") as module:
        module.write("EDITED = True\n")
    with cluster.worker(env={"PYTHONPATH": str(tmp_path)}):
        assert f"this machine has {CODE_DIGEST[:12]}; install the same" in refusal(cluster)


def test_the_dashboard_is_closed_to_other_sites(cluster):
    port = json.loads((cluster.folder / "scheduler.json").read_text())["services"]["dashboard"]
    address = f"http://127.0.0.1:{port}/status"
    browser = build_opener(ProxyHandler({}))
    assert browser.open(address).status == 200
    with pytest.raises(HTTPError, match="403"):
        browser.open(Request(address, headers={"Origin": "http://example.org"}))


def test_a_worker_that_cannot_see_the_workspace_is_named(cluster, tmp_path, program):
    (tmp_path / "workspace").mkdir()
    hide = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
    prefix = program("unshare"), "--map-root-user", "--mount", "sh", "-c", hide, tmp_path
    with cluster.worker(prefix=prefix):
        assert f"cannot see {tmp_path}/workspace" in refusal(cluster, [tmp_path / "workspace"])


def test_a_worker_gets_one_blas_thread_and_logs_no_genotypes(cluster):
    def blas_threads(_):
        import scipy.linalg  # noqa: F401 (a second BLAS, loaded late)

        return {pool["num_threads"] for pool in threadpool_info()}

    def refuse(calls):
        raise InputError(calls)

    with (
        cluster.worker(env={"OPENBLAS_NUM_THREADS": "2"}),
        open_stages(ClusterSettings(**cluster.settings)) as stages,
    ):
        assert stages.map("fit", blas_threads, [0]) == [{1}]
        with pytest.raises(InputError, match="GATTACA"):
            stages.map("ingest", refuse, ["GATTACA"])
        until(lambda: "InputError" in cluster.log("worker"), "the worker's log")
    assert "GATTACA" not in cluster.log("worker") + cluster.log("scheduler")
