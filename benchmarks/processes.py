"""Wall time, CPU time and peak memory of a command or a call, in a process of its own."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

import psutil

PIPELINE = sys.executable, "-m", "cli"
# A look at memory takes over a millisecond from the job's own cores, so a long job gets fewer.
_SAMPLING_SECONDS, _SAMPLING_SHARE, _MOST_SAMPLING_SECONDS = 0.02, 0.01, 0.5


@dataclass(frozen=True)
class Cost:
    """Seconds, and the most resident bytes seen.

    Attributes:
        memory: At once, in a process and all its descendants.
        own_memory, child_memory: In the process itself, and in its largest descendant.
    """

    wall: float
    cpu: float
    memory: int
    own_memory: int
    child_memory: int


def run_command(words: Sequence[str], folder: Path = Path()) -> Cost:
    """`pipeline WORDS`, start-up included."""
    with TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [*PIPELINE, *words], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
        )

        def ended(within: float) -> bool:
            with suppress(subprocess.TimeoutExpired):
                process.wait(within)
            return process.returncode is not None

        cost = _watch(process.pid, ended)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{errors.read()}`pipeline {' '.join(words)}` failed.")
    return cost


def run_call(
    function: Callable[..., object], folder: Path, given: Callable[[], Sequence[object]] = tuple
) -> Cost:
    """`function(*given())` in a fork, so that the wall time leaves out imports and `given`."""
    context = multiprocessing.get_context("fork")
    wall, at_end = context.Value("d"), context.Value("q")

    def call() -> None:
        os.chdir(folder)
        arguments, started = given(), time.monotonic()
        if isinstance(result := function(*arguments), Iterator):
            list(result)
        wall.value = time.monotonic() - started
        # A short call may fall between two samples.
        at_end.value = psutil.Process().memory_info().rss

    def ended(within: float) -> bool:
        process.join(within)
        return process.exitcode is not None

    (process := context.Process(target=call)).start()
    cost = _watch(process.pid, ended)
    if process.exitcode:
        sys.exit(f"{function} failed.")
    return replace(cost, wall=wall.value, memory=max(cost.memory, at_end.value))


def _watch(pid: int, ended: Callable[[float], bool]) -> Cost:
    started, cpu, root = time.monotonic(), _children_seconds(), psutil.Process(pid)
    peaks = 0, 0, 0
    while True:
        with suppress(psutil.NoSuchProcess):
            own, *others = (each.memory_info().rss for each in (root, *root.children(True)))
            peaks = tuple(map(max, peaks, (own + sum(others), own, max(others, default=0))))
        pause = max(_SAMPLING_SECONDS, _SAMPLING_SHARE * (time.monotonic() - started))
        if ended(min(pause, _MOST_SAMPLING_SECONDS)):
            return Cost(time.monotonic() - started, _children_seconds() - cpu, *peaks)


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
