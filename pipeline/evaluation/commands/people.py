"""`evaluate known`, `pedigrees` and `relatives`, which need only published results."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pipeline.errors import UsageError
from pipeline.evaluation.accuracy import Accuracy, measure_accuracy
from pipeline.evaluation.commands.results import Batches, Estimated, publishing
from pipeline.evaluation.relatives import (
    LEAST_SHARE,
    RelativesAgreement,
    from_kinship,
    from_parents,
    measure_relatives,
    read_parents,
)
from pipeline.evaluation.segments import KnownAccuracy, read_true_segments, score_segments
from pipeline.evaluation.truth import Truth, pedigree_truth, read_truth
from pipeline.panel.panel import open_panel
from pipeline.panel.pedigrees import assign_regions, read_pedigrees
from pipeline.panel.record import read_record
from pipeline.panel.settings import PanelThresholds
from pipeline.reports.evaluation import known_page, pedigrees_page, relatives_page
from pipeline.tables import as_file

log = logging.getLogger(__name__)


def evaluate_known(
    workspace: Path | str,
    batches: Batches,
    truth: pd.DataFrame | Path | str,
    output: Path | str | None = None,
    segments: Path | str | None = None,
) -> KnownAccuracy:
    """Score estimates, their ranges and painted segments against true ancestry.

    Args:
        workspace: The workspace that holds the batches.
        batches: One or several: names, folders of results, or results.
        truth: A table of true shares, or of labels.
        output: A folder for the tables and report.html. By default nothing is written.
        segments: A table of true segments. For painted batches and a `truth` named NAME.tsv, the
            default is NAME_segments.tsv beside it, if that exists.

    Example::

        api.evaluate_known("demo/workspace", "simulated", "demo/truth.tsv").summary
    """
    estimated = Estimated.of(workspace, batches)
    shares, continent = estimated.shares, estimated.continent
    with TemporaryDirectory() as folder:
        path = Path(as_file(truth, Path(folder, "truth.tsv")))
        known = read_truth(path, list(shares))
    true, skipped = scorable(known, path, shares.index, estimated.absences)
    beside = path.with_stem(f"{path.stem}_segments")
    if segments is None and beside.exists() and len(estimated.segments):
        log.info("Scoring the segments against %s", beside)
        segments = beside
    with publishing(KnownAccuracy, output) as publish:
        accuracy = measure_accuracy(shares, true, continent, skipped, estimated.ranges)
        result = KnownAccuracy(**vars(accuracy))
        if segments is not None:
            result = _with_segments(result, estimated, Path(segments))
        return publish(result, lambda: known_page(estimated.title, result, shares, true, continent))


def _with_segments(result: KnownAccuracy, estimated: Estimated, path: Path) -> KnownAccuracy:
    if (painted := estimated.segments).empty:
        raise UsageError(f"{path}: nobody was painted in {estimated.title}; leave this table out")
    truth = read_true_segments(path, list(estimated.shares))
    painted = painted[painted["sample_id"].isin(result.people["sample_id"])]
    variants = open_panel(estimated.panel.path).variants
    summary, calibration, people = score_segments(painted, truth, variants, estimated.continent)
    if summary.empty:
        raise UsageError(
            f"{path}: gives both sides of no painted person at any SNP of the panel; "
            "check its IDs, regions and positions"
        )
    people = result.people.join(people, on="sample_id")
    return replace(result, people=people, segments=summary, calibration=calibration)


def evaluate_pedigrees(
    workspace: Path | str, batches: Batches, pedigrees: Path | str, output: Path | str | None = None
) -> Accuracy:
    """Score estimates against the birthplaces of people's ancestors.

    Args:
        workspace: The workspace that holds the batches.
        batches: One or several: names, folders of results, or results.
        pedigrees: A table of ancestors, as a panel build takes.
        output: A folder for the tables and report.html. By default nothing is written.

    Example::

        api.evaluate_pedigrees("workspace", "night-1", "pedigrees.tsv").summary
    """
    estimated, ancestors = Estimated.of(workspace, batches), read_pedigrees(Path(pedigrees))
    shares, continent = estimated.shares, estimated.continent
    if ((ancestors["region"] == "") & ancestors["latitude"].notna()).any():
        centres = read_record(estimated.panel.path).regions
        ancestors = assign_regions(ancestors, centres, PanelThresholds().ancestor_distance_km)
    expected, skipped = scorable(
        pedigree_truth(ancestors, list(shares)), pedigrees, shares.index, estimated.absences
    )
    with publishing(Accuracy, output) as publish:
        result = measure_accuracy(shares, expected, continent, skipped)
        return publish(
            result, lambda: pedigrees_page(estimated.title, result, shares, expected, continent)
        )


def evaluate_relatives(
    workspace: Path | str,
    batches: Batches,
    families: Path | str | None = None,
    output: Path | str | None = None,
    least_share: float = LEAST_SHARE,
) -> RelativesAgreement:
    """Measure how well relatives' estimates agree.

    Args:
        workspace: The workspace that holds the batches.
        batches: One or several: names, folders of results, or results.
        families: A .fam, or a table of parents. By default, the relatives that each batch found.
        output: A folder for the tables and report.html. By default nothing is written.
        least_share: From this share on, a region counts as present in a person.

    Example::

        api.evaluate_relatives("demo/workspace", "simulated").inheritance
    """
    if not 0 < least_share <= 0.5:
        raise UsageError(f"a least share of {least_share:g} is not above 0 and at most 0.5")
    estimated = Estimated.of(workspace, batches)
    if families is None:
        pairs = pd.concat(results.relatives for results in estimated.batches)
        related = from_kinship(pairs[pairs["other_source"] != "panel"])
        problem = f"no relatives were found in {estimated.title}; name a .fam or a table of parents"
    else:
        related = from_parents(read_parents(Path(families)))
        problem = f"{families}: relates no two people of {estimated.title}; check its IDs"
    related = related.among(estimated.shares.index)
    if related.pairs.empty:
        raise UsageError(problem)
    with publishing(RelativesAgreement, output) as publish:
        result = measure_relatives(estimated.shares, estimated.continent, related, least_share)
        return publish(result, lambda: relatives_page(estimated.title, result, least_share))


def scorable(
    truth: Truth, path: Path | str, estimated: pd.Index, absences: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Truth.match`, or raise a UsageError that names `path` if nobody matches."""
    shares, skipped = truth.match(estimated, absences)
    if shares.empty:
        example = " ".join(skipped.iloc[0])
        raise UsageError(f"{path}: nobody can be scored ({example}); check its IDs and regions")
    return shares, skipped
