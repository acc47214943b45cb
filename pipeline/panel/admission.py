"""Admission: the checks on candidates that need no genotypes (consent, drop list, pedigrees)."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.errors import InputError, UsageError
from pipeline.panel.inputs import Inputs
from pipeline.panel.labels import PLACE, describe_regions
from pipeline.panel.pedigrees import assign_regions, grandparents_places, pedigree_conflicts
from pipeline.panel.record import Removal, RemovalLog
from pipeline.panel.settings import PanelSettings

log = logging.getLogger(__name__)


def admit(
    settings: PanelSettings, inputs: Inputs, genotyped: Sequence[Sequence[str]]
) -> tuple[RemovalLog, pd.DataFrame]:
    """List the candidates, and remove those who fail consent, the drop list or their pedigree.

    Args:
        settings, inputs: The build's.
        genotyped: For each source, the sample IDs in its genotypes, in order.

    Returns:
        The log so far, and the table of regions. Each candidate in the log has the columns of
        `read_labels`, `source` (from 1), `column` in that source, and `typed_id`, the ID as given.
        A `sample_id` that an earlier source also has gains `@` and its source's number.
    """
    candidates = _candidates(inputs, genotyped)
    ids, typed = candidates["sample_id"], candidates["typed_id"]
    # A refusal holds wherever the ID appears, even if that source has no genotypes for it.
    refusals = pd.concat([labels["sample_id"][~labels["consent"]] for labels in inputs.labels])
    refused = typed.isin(refusals)
    candidates.loc[refused, PLACE] = np.nan
    keep, drop = (_listed(key, getattr(settings, key), candidates) for key in ("keep", "drop"))
    for sample_id in ids[keep & refused]:
        log.warning("%s is on the keep list, but stays out for lack of consent", sample_id)

    ancestors = inputs.pedigrees
    if ancestors is not None:
        ancestors = _of_candidates(ancestors, candidates[~refused])
        places = grandparents_places(ancestors).reindex(ids).set_axis(candidates.index)
        # Pedigrees are checked against these centres, so must not contribute to them.
        centres = describe_regions(candidates, inputs.regions)
        ancestors = assign_regions(ancestors, centres, settings.qc.ancestor_distance_km)
        candidates[PLACE] = places.fillna(candidates[PLACE])

    removals = RemovalLog(candidates, frozenset(ids[keep & ~refused & ~drop]))
    removals.require_region_sizes()
    explanations = dict.fromkeys(ids[refused], "The samples table records no consent.")
    rule = "A consent column does not say yes."
    removals.remove_samples("Consent", Removal.NO_CONSENT, rule, explanations)
    if drop.any():
        explanations = dict.fromkeys(ids[drop], "On the drop list.")
        rule = "Named under drop in panel.yaml."
        removals.remove_samples("Drop list", Removal.DROPPED, rule, explanations)
    if ancestors is not None:
        explanations = pedigree_conflicts(ancestors, candidates.set_index("sample_id")["region"])
        rule = "Not every lineage leads to the labelled region."
        removals.remove_samples("Pedigrees", Removal.PEDIGREE, rule, explanations)
    regions = describe_regions(removals.kept, inputs.regions)
    candidates["continent"] = candidates["region"].map(regions.set_index("region")["continent"])
    return removals, regions


def _candidates(inputs: Inputs, genotyped: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Return the samples that have both genotypes and a label, with unique IDs."""
    tables = []
    for number, (labels, path) in enumerate(zip(inputs.labels, inputs.label_files, strict=True)):
        columns = pd.Index(genotyped[number]).get_indexer(labels["sample_id"])
        source = inputs.sources[number].genotypes
        if (columns < 0).all():
            raise InputError(
                f"{path}: labels none of the samples in {source}, whose IDs look like "
                f"{genotyped[number][0]!r}; make the sample_id column match them"
            )
        if len(absent := labels["sample_id"][columns < 0]):
            message = "%s: %d labelled samples, such as %s, are not in %s"
            log.warning(message, path, len(absent), absent.iloc[0], source)
        table = labels.assign(source=number + 1, column=columns, typed_id=labels["sample_id"])
        tables.append(table[columns >= 0].sort_values("column"))
    candidates = pd.concat(tables, ignore_index=True)
    _require_members(inputs, set(candidates["region"]))
    while (again := candidates["sample_id"].duplicated()).any():
        candidates.loc[again, "sample_id"] += "@" + candidates["source"][again].astype(str)
    return candidates


def _require_members(inputs: Inputs, genotyped: set[str]) -> None:
    """Refuse a labelled region that would vanish, giving its people's ancestry to a neighbour."""
    for labels, path in zip(inputs.labels, inputs.label_files, strict=True):
        if empty := sorted(set(labels["region"]) - genotyped):
            raise InputError(
                f"{path}: nobody of {', '.join(empty)} is in the genotypes; "
                "add them, or list those regions under exclude_regions"
            )


def _listed(key: str, listed: Sequence[str], candidates: pd.DataFrame) -> pd.Series:
    """Flag the candidates on a list. `drop` matches an ID in every source, `keep` in the first."""
    if unknown := sorted(set(listed) - set(candidates["sample_id"])):
        raise UsageError(f"{key} lists {unknown[0]!r}, who is not a candidate; correct the list")
    named = candidates["sample_id"].isin(listed)
    return named | candidates["typed_id"].isin(listed) if key == "drop" else named


def _of_candidates(ancestors: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the candidates' ancestors, under the candidates' unique IDs."""
    names = candidates[["sample_id", "typed_id"]]
    found = ancestors.rename(columns={"sample_id": "typed_id"}).merge(names, on="typed_id")
    if found.empty:
        raise InputError(
            "the pedigrees are of none of the candidates; check their sample_id column"
        )
    return found
