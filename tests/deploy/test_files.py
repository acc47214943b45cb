"""What cannot run here is put through its own validators, and read for what it exposes."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from dask.utils import parse_bytes

from pipeline import __version__
from pipeline.batch.nightly import NightlySettings
from pipeline.execution.settings import WORKER_BYTES
from pipeline.settings import load_settings
from tests.processes import ROOT

DEPLOY = ROOT / "deploy"
TOOLS = Path(sys.executable).parent


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def pods():
    (cluster,), (job,) = documents("kubernetes/cluster.yaml"), documents("kubernetes/nightly.yaml")
    roles = {role: cluster["spec"][role]["spec"] for role in ("scheduler", "worker")}
    return roles | {"client": job["spec"]["jobTemplate"]["spec"]["template"]["spec"]}


def test_the_image_has_no_root_and_requires_tls():
    lines = (DEPLOY / "container/Dockerfile").read_text().splitlines()
    assert [line for line in lines if line.startswith("USER")] == ["USER 10001:10001"]
    assert "COPY deploy/dask.yaml /etc/dask/pipeline.yaml" in lines
    assert documents("dask.yaml")[0]["distributed"]["comm"]["require-encryption"] is True


def test_compose_opens_only_the_dashboard_only_on_loopback_and_only_if_asked():
    services = documents("compose/compose.yaml")[0]["services"]
    assert services["scheduler"]["command"][-1] == "${DASHBOARD:-127.0.0.1}:8787"
    services = services.values()
    assert [port for s in services for port in s.get("ports", ())] == ["127.0.0.1:8787:8787"]


def test_kubernetes_exposes_only_tls_inside_the_cluster():
    service = documents("kubernetes/cluster.yaml")[0]["spec"]["scheduler"]["service"]
    assert (service["type"], [port["port"] for port in service["ports"]]) == ("ClusterIP", [8786])
    for role, pod in pods().items():
        (container,) = pod["containers"]
        assert container["image"] == f"pipeline:{__version__}"
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["volumes"][0]["secret"]["secretName"] == f"pipeline-{role}"
        if (command := container["command"])[0] == "dask":
            assert command[command.index("--dashboard-address") + 1].startswith("127.0.0.1:")


def test_the_slurm_example_loads():
    assert load_settings(DEPLOY / "slurm/nightly.yaml", NightlySettings).cluster.jobs.queue


def test_the_image_copies_only_what_exists_and_reaches_the_builder():
    lines = (DEPLOY / "container/Dockerfile").read_text().splitlines()
    copies = (line.split() for line in lines if line.startswith("COPY") and "--from" not in line)
    sources = {source for words in copies for source in words[1:-1]}
    ignored = (DEPLOY / "container/Dockerfile.dockerignore").read_text().splitlines()
    assert sources == {line[1:] for line in ignored if line.startswith("!")}
    assert all((ROOT / source).exists() for source in sources)


def test_a_worker_has_a_memory_limit_within_its_containers():
    """Dask's own default is a share by the node's cores: 128 MiB of 4 GiB, on 32."""
    (pod,) = pods()["worker"]["containers"]
    service = documents("compose/compose.yaml")[0]["services"]["worker"]
    for command, container in (
        (pod["command"], pod["resources"]["limits"]["memory"] + "B"),
        (service["command"], service["mem_limit"] + "iB"),
    ):
        limit = parse_bytes(command[command.index("--memory-limit") + 1])
        assert WORKER_BYTES <= limit < parse_bytes(container)


def test_a_failed_unit_raises_the_alarm_without_pipeline(tmp_path):
    """Its command is run with stand-ins for systemctl and mail."""
    unit = (DEPLOY / "systemd/pipeline-nightly.service").read_text()
    alarm = (DEPLOY / "systemd" / re.search("^OnFailure=(.+)", unit, re.M)[1]).read_text()
    for name, script in {"systemctl": "echo failed; exit 3", "mail": 'echo "$@"; cat'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    command = re.findall("^ExecStart=(.+)", alarm, re.M)[-1].replace("$$", "$")
    sent = check(*shlex.split(command), env={"PATH": f"{tmp_path}:/bin", "MAILTO": "lab"})
    assert sent.stdout == "-s Nightly run FAILED on %H lab\nfailed\n"


@pytest.mark.slow
def test_the_scripts_pass_shellcheck(program):
    check(program("shellcheck"), DEPLOY / "certificates.sh", DEPLOY / "slurm/nightly.sbatch")


@pytest.mark.slow
def test_compose_follows_its_specification():
    schema = "--builtin-schema", "vendor.compose-spec"
    check(TOOLS / "check-jsonschema", *schema, DEPLOY / "compose/compose.yaml")


@pytest.mark.slow
def test_kubernetes_objects_follow_their_schemas(tmp_path):
    """A DaskCluster is two pods and a service, so it is checked as those."""
    service = documents("kubernetes/cluster.yaml")[0]["spec"]["scheduler"]["service"]
    parts = [("Service", service), *(("Pod", pod) for pod in pods().values())]
    objects = [
        *({"apiVersion": "v1", "kind": k, "metadata": {"name": "x"}, "spec": s} for k, s in parts),
        *documents("kubernetes/nightly.yaml"),
        *documents("kubernetes/lab.yaml"),
    ]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects))
    report = check(TOOLS / "kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.stdout.count("passed for resource") == len(objects)


@pytest.mark.slow
def test_the_units_pass_systemd_analyze(tmp_path, program):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/pipeline/bin", str(TOOLS))
        (tmp_path / unit.name).write_text(text)
    # It only warns of a key that it does not know.
    assert check(program("systemd-analyze"), "verify", *tmp_path.iterdir()).stderr == ""
