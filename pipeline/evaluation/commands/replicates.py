"""`evaluate replicates`: call rate and concordance over all the plates of a workspace."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, spans
from pipeline.codes import Reason, Role, Status
from pipeline.errors import UsageError
from pipeline.evaluation import array
from pipeline.evaluation.array import MIN_CALL_RATE, MIN_CONCORDANCE, ArrayPerformance
from pipeline.evaluation.commands.results import publishing
from pipeline.evaluation.measures import misassigned
from pipeline.execution.on_dask import open_stages
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.genotypes.store import open_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.reports.evaluation import replicates_page
from pipeline.results import read_results
from pipeline.workspace.fingerprints import find_matches
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger

ASSAY, OTHER = ["digest", "sample_id"], ["other_digest", "other_id"]

type _Assay = tuple[str, str]
type _Shares = dict[tuple[str, str], list[Floats]]
"""Shares by region and by continent, for each panel's checksum and method."""


_PAIR = dict.fromkeys((*ASSAY, *OTHER), "str") | {"snps": "int64", "discordant": "int64"}
# An ID's last assay may have been a mix-up, so a few before it are tried as well.
_ASSAYS_BACK = 3
_TALLIES_PER_SUM = 8
_LARGE_PLATES = 8  # With more plates, a local cluster uses worker processes.


@dataclass(frozen=True)
class _Plate:
    """A plate's usable assays, and those of `earlier` plates that they may repeat, oldest first."""

    digest: str
    sample_ids: list[str]
    male: list[bool]
    earlier: dict[str, list[str]]


type _Tally = tuple[pd.DataFrame, pd.DataFrame]
"""Counts by SNP, and the pairs that they are of."""


def evaluate_replicates(
    workspace: Path | str,
    *,
    duplicates: bool = False,
    min_call_rate: float = MIN_CALL_RATE,
    min_concordance: float = MIN_CONCORDANCE,
    output: Path | str | None = None,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
) -> ArrayPerformance:
    """Measure every SNP's call rate, and its concordance between assays of one ID and genome.

    Args:
        workspace: The workspace, all of whose plates count.
        duplicates: Also pair assays of one genome under different IDs.
        min_call_rate, min_concordance: Below these, a SNP that keeps failing is listed as poor.
        output: A folder for the tables and report.html. By default nothing is written.
        cluster, progress: Where tasks run, and what to call as they finish.

    Example::

        api.evaluate_replicates("demo/workspace").poor_snps
    """
    if not (0 <= min_call_rate <= 1 and 0 <= min_concordance <= 1):
        raise UsageError("the least call rate and concordance are fractions; give them from 0 to 1")
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        history = pd.DataFrame(map(vars, ledger.samples.published()))
    if history.empty or (assays := _usable_assays(history)).empty:
        raise UsageError(f"{workspace}: holds no customer or control that worked; submit a plate")
    plates = list(_plates(assays, duplicates))
    large = len(plates) > _LARGE_PLATES
    with (
        publishing(ArrayPerformance, output, "poor_snps.txt") as publish,
        open_stages(cluster or ClusterSettings(), progress, [opened.root], large=large) as stages,
    ):
        tallies = [stages.submit("replicates", _tally, p, opened, duplicates) for p in plates]
        # Tallies are summed where they are made, since each is as long as the array.
        sums, levels = tallies, [tallies]
        while len(sums) > 1:
            sums = [stages.submit("sum", _add, *some) for some in batched(sums, _TALLIES_PER_SUM)]
            levels.append(sums)
        stages.release("replicates", [task for level in levels[:-1] for task in level])
        ((counts, pairs),) = stages.gather("sum" if levels[1:] else "replicates", sums)

        snps = array.snp_rates(counts)
        poor = array.poor_snps(snps, min_call_rate, min_concordance)
        pairs = _describe_pairs(pairs, history, opened)
        summary = array.summarise_snps(snps, poor)
        result = ArrayPerformance(summary, _summarise_differences(pairs), pairs, poor, snps)
        return publish(
            result,
            lambda: replicates_page(result, len(assays), len(plates)),
            lambda: array.snp_list(poor),
        )


def _usable_assays(history: pd.DataFrame) -> pd.DataFrame:
    """Return the assays that test the array.

    A failed well or a mixture is not its fault, and a superseded assay is often the same scan as
    the one that replaced it.
    """
    latest = history.drop_duplicates(ASSAY, keep="last")
    unusable = Reason.CALL_RATE, Reason.HETEROZYGOSITY, Reason.SUPERSEDED
    failed = latest["reasons"].str.contains("|".join(unusable))
    return latest[latest["role"].isin([Role.CUSTOMER, Role.CONTROL]) & ~failed]


def _plates(assays: pd.DataFrame, duplicates: bool) -> Iterator[_Plate]:
    by_plate = assays.groupby("digest", sort=False)
    usable = by_plate["sample_id"].agg(list).to_dict()
    arrival = {digest: number for number, digest in enumerate(usable)}
    by_id = assays.groupby("sample_id")["digest"]
    before = pd.DataFrame({back: by_id.shift(back + 1) for back in range(_ASSAYS_BACK)})
    for digest, rows in by_plate:
        if duplicates:
            earlier = list(usable)[: arrival[digest] + 1]
        else:
            earlier = sorted(
                before.loc[rows.index].stack().dropna().unique(), key=arrival.__getitem__
            )
        # A woman's DNA in a man's well is not the fault of the probes on Y.
        conflict = rows["reasons"].str.contains(Reason.SEX_MISMATCH)
        male = ((rows["reported_sex"] == "male") & ~conflict).tolist()
        yield _Plate(digest, usable[digest], male, {other: usable[other] for other in earlier})


def _tally(plate: _Plate, workspace: Workspace, duplicates: bool) -> _Tally:
    ours = open_store(workspace.store(plate.digest))
    male = pd.Series(plate.male, plate.sample_ids)
    counts = array.count_calls(ours.named(plate.sample_ids), male.to_numpy())
    measured = []
    for digest, pairs in _find_pairs(plate, workspace, duplicates).groupby("other_digest"):
        theirs = open_store(workspace.store(digest))
        for some in (pairs.iloc[rows] for rows in spans(len(pairs), CHUNK_SAMPLES)):
            sides = ours.named(some["sample_id"]), theirs.named(some["other_id"])
            counted = array.callable_in(ours.variants, male[some["sample_id"]].to_numpy())
            both, differ = (flags & counted for flags in array.compare_calls(*sides))
            counts["pairs"] += both.sum(axis=1)
            counts["discordant"] += differ.sum(axis=1)
            measured.append(some.assign(snps=both.sum(axis=0), discordant=differ.sum(axis=0)))
    none = pd.DataFrame(columns=list(_PAIR))
    return counts, pd.concat([none, *measured])[list(_PAIR)].astype(_PAIR)


def _find_pairs(plate: _Plate, workspace: Workspace, duplicates: bool) -> pd.DataFrame:
    """Pair each assay with the last one before it that has the same genome."""
    folders = [workspace.plates / digest for digest in plate.earlier]
    found = find_matches(workspace.plates / plate.digest, folders, workspace.arrays).pairs
    found = found.assign(digest=plate.digest)
    order = [(digest, name) for digest, names in plate.earlier.items() for name in names]
    place = {assay: number for number, assay in enumerate(order)}
    ours = np.array([place.get(assay, len(place)) for assay in found[ASSAY].itertuples(False)])
    theirs = np.array([place.get(assay, len(place)) for assay in found[OTHER].itertuples(False)])
    wanted = found["same_genome"] & found["sample_id"].isin(plate.sample_ids) & (theirs < ours)
    if not duplicates:
        wanted &= found["sample_id"] == found["other_id"]
    found = found.assign(place=theirs)[wanted].sort_values("place")
    return found.drop_duplicates("sample_id", keep="last")[[*ASSAY, *OTHER]]


def _add(*tallies: _Tally) -> _Tally:
    counts, pairs = zip(*tallies, strict=True)
    return array.add_counts(counts), pd.concat(pairs)


def _describe_pairs(
    pairs: pd.DataFrame, history: pd.DataFrame, workspace: Workspace
) -> pd.DataFrame:
    """Return the table `pairs`: plate names, concordance, and the distance between estimates.

    The estimates are those of the newest panel and method that both assays have. `history` has a
    row per batch and assay, oldest first.
    """
    pairs = pairs.reset_index(drop=True)
    plate = history.drop_duplicates(ASSAY, keep="last").set_index(ASSAY)["plate"]
    sides = [pd.MultiIndex.from_frame(pairs[columns]) for columns in (ASSAY, OTHER)]
    estimates = _estimates(history, {*sides[0], *sides[1]}, workspace)
    differences = np.full((len(pairs), 2), np.nan)
    for row, (one, other) in enumerate(zip(*sides, strict=True)):
        ours, theirs = estimates.get(one, {}), estimates.get(other, {})
        if bases := [basis for basis in ours if basis in theirs]:
            differences[row] = list(map(misassigned, ours[bases[-1]], theirs[bases[-1]]))
    described = {
        "sample_id": pairs["sample_id"],
        "plate": plate.reindex(sides[0]).to_numpy(),
        "other_id": pairs["other_id"],
        "other_plate": plate.reindex(sides[1]).to_numpy(),
        "snps": pairs["snps"],
        "concordance": 1 - pairs["discordant"] / pairs["snps"],
        "difference": differences[:, 0],
        "continent_difference": differences[:, 1],
    }
    return pd.DataFrame(described)


def _estimates(
    history: pd.DataFrame, assays: set[_Assay], workspace: Workspace
) -> dict[_Assay, _Shares]:
    """These assays' estimates in every batch that made one."""
    wanted = pd.MultiIndex.from_frame(history[ASSAY]).isin(list(assays))
    found: dict[_Assay, _Shares] = {}
    for batch, rows in history[wanted & (history["status"] == Status.ESTIMATED)].groupby(
        "batch", sort=False
    ):
        results = read_results(workspace.results(batch))
        provenance, ancestry = results.provenance, results.ancestry
        basis = provenance["panel"]["checksum"], provenance["settings"]["estimate"]["method"]
        labels = zip(ancestry["plate"].values, ancestry["sample_id"].values, strict=True)
        place = {label: number for number, label in enumerate(labels)}
        levels = ancestry["estimate"].values, ancestry["continent_estimate"].values
        for row in rows.itertuples():
            if (number := place.get((row.plate, row.sample_id))) is not None:
                shares = [level[number] for level in levels]
                found.setdefault((row.digest, row.sample_id), {})[basis] = shares
    return found


def _summarise_differences(pairs: pd.DataFrame) -> pd.DataFrame:
    levels = {"region": pairs["difference"], "continent": pairs["continent_difference"]}
    rows = [(level, d.count(), d.mean(), d.max()) for level, d in levels.items() if d.count()]
    return pd.DataFrame(rows, columns=["level", "pairs", "mean_difference", "largest_difference"])
