"""Only its owner can see a dashboard, and only from its own pages."""

import os
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from pipeline.execution import dashboard
from pipeline.execution.on_dask import open_stages
from pipeline.execution.settings import ClusterSettings
from tests.conftest import unavailable

PAGES = "/status", "/json/identity.json", "/info/main/workers.html", "/metrics"
NOBODY = 65534


@pytest.fixture(scope="module")
def port():
    with open_stages(ClusterSettings()) as stages:
        yield urlsplit(stages.dashboard).port


def status(port, page, user=None, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.sock = socket.socket()
    if user:
        os.fchown(connection.sock.fileno(), user, -1)
    with connection.sock:
        connection.sock.connect(("127.0.0.1", port))
        connection.request("GET", page, headers=headers)
        return connection.getresponse().status


def test_the_owner_sees_it_directly_and_through_a_tunnel(port):
    assert [status(port, page) for page in PAGES[:3]] == [200] * 3
    assert status(port, "/status", Host="localhost:9000", Origin="http://localhost:9000") == 200


def test_another_user_sees_nothing(port):
    if os.geteuid():
        unavailable("only root can give a socket to another user")
    assert {status(port, page, NOBODY) for page in PAGES} == {403}


def test_another_sites_page_sees_nothing(port):
    assert status(port, "/status/ws", Origin="http://example.org") == 403
    assert status(port, "/status/ws", Origin=f"http://127.0.0.1:{port + 1}") == 403
    assert status(port, PAGES[1], Host=f"example.org:{port}") == 403


def test_the_owner_is_recognised_without_procfs(port, monkeypatch):
    monkeypatch.setattr(dashboard, "_TCP_TABLE", Path("/no/such/table"))
    assert status(port, PAGES[1]) == 200
    assert not dashboard._is_owner(("127.0.0.1", 1), port)
