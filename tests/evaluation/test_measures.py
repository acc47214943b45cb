"""The measures, on cases small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.accuracy import Ranged, measure_accuracy
from pipeline.evaluation.batch_effect import fits_needed, measure_batch_effect, plan_trials
from pipeline.evaluation.comparison import CommonRegions, infer_links
from pipeline.evaluation.measures import coverage, regrouped
from pipeline.evaluation.recovery import measure_recovery
from pipeline.evaluation.truth import skipped_table

CONTINENT = pd.Series({"A": "X", "B": "X", "C": "Y"})


def shares(**people):
    return pd.DataFrame(people.values(), list(people), CONTINENT.index, float)


def test_accuracy():
    truth = shares(single=[1, 0, 0], mixed=[0.5, 0, 0.5])
    estimate = shares(other=[0, 1, 0], mixed=[0.5, 0.1, 0.4], single=[0.7, 0.3, 0])
    levels = {"region": estimate, "continent": regrouped(estimate, CONTINENT)}
    ranges = {
        level: Ranged(values, (values - 0.15).clip(0), (values + 0.15).clip(upper=1))
        for level, values in levels.items()
    }
    result = measure_accuracy(estimate, truth, CONTINENT, skipped_table(), ranges)
    summary = result.summary.set_index(["level", "group"])
    assert summary.loc["region", "all"].tolist() == pytest.approx([2, 0.2, 2 / 3, 2 / 3, 0.3])
    assert summary["misassigned"].tolist() == pytest.approx([0.2, 0.3, 0.1, 0.05, 0, 0.1])
    regions = result.regions.set_index("region")
    assert regions["precision"].tolist() == pytest.approx([1, 0, 1])
    assert regions["recall"].tolist() == pytest.approx([0.8, np.nan, 0.8], nan_ok=True)
    assert regions["zeros_covered"]["B"] == 0.5
    assert result.people["most_underestimated"].tolist() == ["A", "C"]


def test_missing_ranges_are_not_counted_as_misses():
    unknown = np.full((2, 3), np.nan)
    assert np.isnan(list(coverage(unknown, unknown, np.eye(3)[:2]).values())).all()


def test_recovery_before_and_after_removal():
    before = shares(a=[0.8, 0.2, 0], wrong=[0, 0, 1], b=[0.4, 0.6, 0], c=[0, 0, 1])
    labels = pd.Series(list("AABC"), before.index)
    stages = {"before": (before, labels), "after": (before.drop("wrong"), labels.drop("wrong"))}
    result = measure_recovery(stages, CONTINENT, "calibrated")
    assert result.summary["own_share"].tolist() == pytest.approx([0.6, 0.8])
    assert result.summary["own_continent"].tolist() == pytest.approx([0.75, 1])
    assert result.regions["own_share_before"].tolist() == pytest.approx([0.4, 0.6, 1])
    assert result.regions["rest_goes_to"].tolist() == ["B 20%", "A 40%", ""]
    went = result.destinations.set_index(["stage", "region", "estimated_region"])["share"]
    assert went["before", "A", "C"] == 0.5


def test_trials_of_the_batch_effect():
    proportions = np.eye(2)[np.arange(12) % 2]
    trials = plan_trials(proportions, 5, [4, 50], seed=1)
    assert len({trial.person for trial in trials}) == 5
    assert {len(trial.run) for trial in trials} == {4, 12}
    for trial in trials:
        assert trial.person in trial.run
        if trial.mates == "similar" and len(trial.run) == 4:
            assert {member % 2 for member in trial.run} == {trial.person % 2}

    def estimate(method, run):
        pull = 0.01 * (len(run) - 1) * (method == "supervised")
        return proportions[list(run)] * (1 - 2 * pull) + pull

    estimates = {job: estimate(*job) for job in fits_needed(trials)}
    result = measure_batch_effect(trials, estimates, list("abcdefghijkl"), np.array([0, 0]))
    assert result.summary["mean_shift"].tolist() == pytest.approx(
        [0.03, 0.03, 0.11, 0.11] + [0] * 4
    )
    assert not result.summary["mean_continent_shift"].any()


@pytest.mark.parametrize(
    ("old", "new", "links", "in_old", "in_new"),
    [
        ("AB", "AC", ["BC"], ["A", "C"], ["A", "C"]),
        ("AB", "AC", [], ["A", "B"], ["A", "C"]),
        ("AB", "B", ["AB"], ["B", "B"], ["B"]),
        ("AB", "ABC", ["BC"], ["A", "B + C"], ["A", "B + C", "B + C"]),
        ("AB", "BC", ["AB", "BC"], ["B", "C"], ["B", "C"]),
    ],
    ids=["renamed", "replaced", "merged", "split", "names passed on"],
)
def test_common_regions(old, new, links, in_old, in_new):
    panels = (pd.Series("X", list(names)) for names in (old, new))
    common = CommonRegions.of(*panels, [tuple(link) for link in links])
    assert (common.old.tolist(), common.new.tolist()) == (in_old, in_new)


def test_a_few_relabelled_references_link_no_regions():
    labels = pd.DataFrame(map(list, ["AA", "AA", "AC", "BC", "BC", "BA"]), columns=["old", "new"])
    assert infer_links(labels, ["A", "B"], ["A", "C"]) == [("B", "C")]
