"""CPU time of a call or a program, and a table of ratios. Shared by the benchmarks."""

import os
import resource
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from pipeline.execution.settings import ONE_THREAD


def time_call(function: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU seconds of `repeats` calls, on one BLAS thread.

    With two or more repeats the first absorbs compilation.
    """
    seconds = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            function()
            seconds.append(time.process_time() - start)
    return min(seconds)


def time_program(command: Sequence[object], folder: Path | None = None) -> float:
    """CPU seconds, user and system, of a program and its children, on one BLAS thread."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env=os.environ | ONE_THREAD,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_ratios(rows: Iterable[tuple[str, float, float]], peer: str) -> None:
    """Print a Markdown table from rows of (task, our seconds, the peer's seconds)."""
    print(f"| CPU seconds | pipeline | {peer} | Ratio |\n|---|---|---|---|")
    for task, ours, theirs in rows:
        print(f"| {task} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.1f} |")
