"""Which probes a call rate should count: those that work, on the person's own array.

A file says neither. Zeroed and intensity-only probes are no-calls for everyone, and a merge of
two arrays gives each person no-calls at the other array's probes. Both differ from bad DNA, whose
no-calls are mostly its own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.arrays import Calls, Flags, Integers
from pipeline.genotypes.dataset import ABSENT, MISSING, Genotypes

# Probes sampled to compare people. It measures a share of 2% to within 0.2%.
_SAMPLED_PROBES = 8192
# Probes with no call at all are dead if they are this many times as common as chance would make
# them. In sparse samples the ratio is near 1.
_TIMES_CHANCE = 10
# Among per-person files, how many must list a probe before their no-calls condemn it.
_FEWEST_FILES = 4
# Two people share an array if each has calls at this share of the other's. Sound assays exceed
# 0.99, and a failed one (under 0.95) would have to share most of its no-calls with another.
_SAME_ARRAY = 0.98
# Arrays that differ by less than this share of probes count as one.
_LEAST_DIFFERENCE = 0.01
# An array whose probes are all on another needs this many people: two could be a repeated failure.
_FEWEST_ON_SUBSET = 3


def mark_unassayed(genotypes: Genotypes) -> tuple[Genotypes, Flags]:
    """Turn no-calls at dead probes, and at other arrays' probes, into `ABSENT`.

    Probes on Y are left alone, since they rightly call for nobody on a plate of women.

    Returns:
        The genotypes, in memory; and who is the only person from their array, so that their own
        no-calls cannot be told from the probes that it lacks.
    """
    calls = np.asarray(genotypes.load().calls)
    eligible = (genotypes.variants["contig"] != "Y").to_numpy(bool)
    step = len(calls) // _SAMPLED_PROBES + 1
    dead = eligible & _dead_probes(calls, genotypes.variants, step)
    marked = calls
    if dead.any():
        marked = calls.copy()
        marked[dead] = ABSENT
    alone = np.zeros(calls.shape[1], bool)
    if not genotypes.merged:
        sampled = np.flatnonzero(eligible & ~dead)
        sampled = np.random.default_rng(0).permutation(sampled)[:_SAMPLED_PROBES]
        for typical, members in _arrays(calls[sampled] >= 0):
            marked = calls.copy() if marked is calls else marked
            lacking = eligible & (calls[:, typical].max(axis=1) < 0)
            block = np.ix_(lacking, members)
            marked[block] = np.where(marked[block] < 0, ABSENT, marked[block])
            alone[typical] = len(typical) == 1
    return replace(genotypes, calls=marked), alone


def _dead_probes(calls: Calls, variants: pd.DataFrame, step: int) -> Flags:
    """Probes that call for nobody, where chance does not explain it. Every `step`th is sampled."""
    silent = np.flatnonzero(calls.max(axis=1, initial=ABSENT) < 0)
    listed = np.count_nonzero(calls[silent] == MISSING, axis=1)
    silent = silent[listed >= min(calls.shape[1], _FEWEST_FILES)]
    dead = np.zeros(len(calls), bool)
    if len(silent):
        sampled = calls[::step]
        rates = (sampled == MISSING).sum(axis=0) / (sampled != ABSENT).sum(axis=0).clip(1)
        if len(silent) >= _TIMES_CHANCE * len(calls) * rates.prod():
            dead[silent] = True
        elif "id" in variants:  # Illumina's names for intensity-only probes
            dead[silent] = variants["id"].iloc[silent].str.match("cnv", case=False)
    return dead


def _arrays(called: Flags) -> Iterator[tuple[Integers, Integers]]:
    """The arrays that lack some of the file's probes, given who is `called` at a sample of them.

    Yields:
        For each array, the sound assays that show its probes, and everyone who was typed on it.
    """
    counts = called.sum(axis=0)
    if (counts >= (1 - _LEAST_DIFFERENCE) * len(called)).all():
        return
    weights = called.astype(np.float32)
    alike = weights.T @ weights >= _SAME_ARRAY * np.maximum.outer(counts, counts).clip(1)
    groups, free = [], counts > 0
    for person in np.argsort(-counts, kind="stable"):
        if free[person]:
            groups.append(np.flatnonzero(alike[person] & free))
            free[groups[-1]] = False
    shown = [(group, called[:, group].any(axis=1)) for group in groups if len(group) > 1]
    if not shown:
        return
    least = _LEAST_DIFFERENCE * len(called)
    arrays = [
        (group, probes)
        for group, probes in shown
        if len(group) >= _FEWEST_ON_SUBSET
        or all((probes & ~other).sum() >= least for _, other in shown if other is not probes)
    ]
    # Everyone else was typed on the smallest array that has their calls, if one has.
    home = np.full(len(counts), -1)
    for number in np.argsort([-probes.sum() for _, probes in arrays], kind="stable"):
        home[called[~arrays[number][1]].sum(axis=0) < least] = number
    for number, (group, _) in enumerate(arrays):
        home[group] = number
    for number, (group, probes) in enumerate(arrays):
        if (~probes).sum() >= least:
            yield group, np.flatnonzero(home == number)
    # Many calls at probes that call for nobody else are the mark of another array.
    exclusive = called[called.sum(axis=1) == 1].sum(axis=0)
    lone = (home < 0) & (exclusive >= least) & (counts < _SAME_ARRAY * len(called))
    for person in np.flatnonzero(lone):
        yield np.array([person]), np.array([person])
