"""Separating a batch's customers into runs that hold no two relatives."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from pipeline.arrays import Integers


def separate_runs(
    sample_keys: Sequence[str],
    related: Iterable[tuple[int, int]],
    excluded: Sequence[frozenset[int]],
    run_size: int,
) -> Integers:
    """Give each sample a run, numbered from 0.

    In order of key, each sample joins the earliest run that has room, holds none of their
    relatives and leaves out the same references. So the order of the input does not matter, and
    neighbours in key order mostly share a run.

    Args:
        sample_keys: A distinct key per sample.
        related: Pairs of positions in `sample_keys`, in either order.
        excluded: Per sample, the references to leave out of the panel.
        run_size: The most samples in a run.

    >>> separate_runs(["a", "b", "c"], [(0, 1)], [frozenset()] * 3, run_size=96).tolist()
    [0, 1, 0]
    """
    relatives = defaultdict(list)
    for first, second in related:
        relatives[first].append(second)
        relatives[second].append(first)

    runs = [-1] * len(sample_keys)
    sizes: Counter[int] = Counter()
    with_room: defaultdict[frozenset[int], list[int]] = defaultdict(list)
    for sample in sorted(range(len(sample_keys)), key=sample_keys.__getitem__):
        barred = {runs[relative] for relative in relatives[sample]}
        candidates = with_room[excluded[sample]]
        run = next((run for run in candidates if run not in barred), len(sizes))
        if run not in sizes:
            candidates.append(run)
        runs[sample] = run
        sizes[run] += 1
        if sizes[run] == run_size:
            candidates.remove(run)
    return np.array(runs, dtype=np.int64)
