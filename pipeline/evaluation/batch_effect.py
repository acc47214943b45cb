"""Batch effect: how far a person's estimate depends on the other samples in their run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import Method
from pipeline.ancestry.shares import by_continent
from pipeline.arrays import Floats, Integers
from pipeline.evaluation.measures import misassigned

METHODS: tuple[Method, ...] = ("supervised", "calibrated")
RUN_SIZES = (8, 32, 96)
PEOPLE = 8

type Run = tuple[int, ...]
"""People who are fitted together, by number, in ascending order."""


@dataclass(frozen=True)
class BatchEffect:
    """The tables of `evaluate batch-effect`. A `shift` is measured from the estimate made alone.

    Attributes:
        summary: A row per `method`, `run_size` and kind of run-`mates`.
        people: The same for each person.
    """

    summary: pd.DataFrame
    people: pd.DataFrame


@dataclass(frozen=True)
class Trial:
    """One person in one run, whose other members are chosen as `mates` says."""

    person: int
    mates: Literal["random", "similar"]
    run: Run


def plan_trials(proportions: Floats, people: int, sizes: Sequence[int], seed: int) -> list[Trial]:
    """Put a few people in runs of each size with random and with similar run-mates.

    Similar run-mates are the worst case, since they pull the same regions' frequencies one way.

    Args:
        proportions: Everyone's rough ancestry, (samples, regions).
        people: How many people to test.
        sizes: The run sizes. One that exceeds the number of samples is cut down to it.
        seed: Chooses the people.
    """
    order = np.random.default_rng(seed).permutation(len(proportions)).tolist()
    trials = []
    for place, person in enumerate(order[:people]):
        distance = misassigned(proportions, proportions[person])
        distance[person] = -1
        nearest = np.argsort(distance, kind="stable").tolist()
        for size in sorted({min(size, len(order)) for size in sizes}):
            # The people under test share their random runs where they can, which saves fits.
            start = min(place // size * size, len(order) - size)
            trials.append(Trial(person, "random", tuple(sorted(order[start : start + size]))))
            trials.append(Trial(person, "similar", tuple(sorted(nearest[:size]))))
    return trials


def fits_needed(trials: Sequence[Trial]) -> list[tuple[Method, Run]]:
    """List the distinct fits that the trials need: each run and each person alone, by method."""
    runs = dict.fromkeys(run for trial in trials for run in (trial.run, (trial.person,)))
    return [(method, run) for method in METHODS for run in runs]


def paintings_needed(trials: Sequence[Trial]) -> list[tuple[Literal["painted"], Run]]:
    """The same for `painted`, which is slow enough to be tried in the smallest runs alone."""
    least = min(len(trial.run) for trial in trials)
    runs = dict.fromkeys(run for _, run in fits_needed(trials) if len(run) <= least)
    return [("painted", run) for run in runs]


def measure_batch_effect(
    trials: Sequence[Trial],
    estimates: Mapping[tuple[str, Run], Floats],
    sample_ids: Sequence[str],
    region_continent: Integers,
) -> BatchEffect:
    """Tabulate the shifts. `estimates` has the shares (members, regions) by method and run."""
    rows = []
    for method in dict.fromkeys(method for method, _ in estimates):
        for trial in trials:
            if (method, trial.run) not in estimates:
                continue
            alone = estimates[method, (trial.person,)][0]
            together = estimates[method, trial.run][trial.run.index(trial.person)]
            totals = (by_continent(shares, region_continent) for shares in (together, alone))
            rows.append(
                {
                    "method": method,
                    "run_size": len(trial.run),
                    "mates": trial.mates,
                    "sample_id": sample_ids[trial.person],
                    "shift": round(float(misassigned(together, alone)), 6),
                    "continent_shift": round(float(misassigned(*totals)), 6),
                }
            )
    people = pd.DataFrame(rows)
    summary = people.groupby(["method", "run_size", "mates"], sort=False, as_index=False).agg(
        people=("shift", "size"),
        mean_shift=("shift", "mean"),
        largest_shift=("shift", "max"),
        mean_continent_shift=("continent_shift", "mean"),
    )
    return BatchEffect(summary, people)
