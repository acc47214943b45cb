"""Stages on threads. test_cluster.py has those on Dask."""

import os
import threading

import pytest

from pipeline.errors import InputError
from pipeline.execution.stages import thread_stages
from tests.processes import PATIENCE


def test_a_task_that_waits_for_its_input_keeps_no_thread_from_other_work(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    both_running = threading.Barrier(2, timeout=PATIENCE)
    with thread_stages() as stages:
        chains = [stages.submit("paint", str, stages.submit("phase", both_running.wait))]
        chains.append(stages.submit("paint", str, stages.submit("phase", both_running.wait)))
        assert sorted(stages.gather("paint", chains)) == ["0", "1"]


def test_a_failure_reaches_whoever_waits_for_a_later_task():
    submitted = threading.Event()

    def fail():
        submitted.wait(PATIENCE)
        raise InputError("unreadable")

    with thread_stages() as stages:
        painted = stages.submit("paint", str, stages.submit("phase", fail))
        submitted.set()
        with pytest.raises(InputError, match="unreadable"):
            stages.gather("paint", [painted])
