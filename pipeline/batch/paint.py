"""The `phase` and `paint` stages, and the `bootstrap` of what they painted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.ancestry.assays import Assays
from pipeline.arrays import Bits, Integers, spans
from pipeline.batch.plan import Batch
from pipeline.batch.runs import Bundle, Run, bundles
from pipeline.batch.sample_qc import Part, load_assays, load_cohort
from pipeline.execution.checkpoint import Checkpoint
from pipeline.genotypes.align import align
from pipeline.genotypes.store import open_store
from pipeline.painting.painting import Phased, paint, painted_estimates, phase_for_painting
from pipeline.painting.phasing import GivenPhase
from pipeline.painting.short_tracts import with_short_tracts
from pipeline.painting.summary import Painting
from pipeline.panel.fitting import fit_thinned, painting_model
from pipeline.panel.panel import Panel
from pipeline.results import labelled

# Painting takes up to a second a person, so a plate is shared among several workers.
_SAMPLES_PER_TASK = 24
# On splits of HapMap 3 and 1000 Genomes, segments that were drawn at 0.9, but whose region's range
# reached zero, were right this often.
_MOST_IN_DOUBT = 0.8


@dataclass(frozen=True)
class Painted:
    """Some people's results. The tables name each person by their `row` in the batch.

    Attributes:
        ancestry: As `labelled` gives it, in the order of `people`.
        people: Each one's `side_certainty`.
        segments, parents: The rest of the result tables of those names.
    """

    ancestry: xr.Dataset
    people: pd.DataFrame
    segments: pd.DataFrame
    parents: pd.DataFrame


def can_paint(batch: Batch) -> bool:
    """Whether the panel's SNPs have real positions to paint along."""
    named_map = batch.plan.panel and batch.plan.panel.genetic_map  # Format 1 names none.
    return bool(named_map) or batch.panel.load().panel.centimorgans is not None


def paint_runs(batch: Batch, runs: Sequence[Run], parts: Sequence[Part]) -> list[Painted]:
    """Phase and paint everyone in `runs`, in that order."""
    settings, stages = batch.plan.settings.estimate, batch.stages
    pieces = [
        replace(run, rows=run.rows[some])
        for run in runs
        for some in spans(len(run.rows), _SAMPLES_PER_TASK)
    ]
    entries, phasing, painting, finals = [], [], [], {}
    for bundle in bundles(pieces, parts, batch.panel, _SAMPLES_PER_TASK):
        phased = Checkpoint[list[list[Phased | None]]].of(batch.work, "phase", bundle)
        painted = Checkpoint[list[Painting]].of(batch.work, "paint", bundle)
        entries.append(entry := Checkpoint[Painted].of(batch.work, "bootstrap", bundle, settings))
        if entry.exists():
            continue
        if painted.exists():
            painting.append(stages.submit("paint", painted.load))
        else:
            task = (phased.load,) if phased.exists() else (phased.compute, _phase, bundle)
            phasing.append(stages.submit("phase", *task))
            painting.append(stages.submit("paint", painted.compute, _paint, bundle, phasing[-1]))
        rest = painting[-1], bundle, settings.bootstrap, settings.seed
        finals[entry] = stages.submit("bootstrap", entry.compute, _tabulate, *rest)
    stages.release("phase", phasing)
    stages.release("paint", painting)
    return stages.gather_saved("bootstrap", entries, finals)


def within_ranges(
    segments: pd.DataFrame, ancestry: xr.Dataset, rows: Sequence[int]
) -> pd.DataFrame:
    """The `segments`, with none sure of a region or continent whose range reaches zero.

    `ancestry` has the final ranges of the people in `rows`, in that order.
    """
    person, capped = pd.Index(rows).get_indexer(segments["row"]), {}
    for level, prefix in (("region", ""), ("continent", "continent_")):
        group = ancestry.indexes[level].get_indexer(segments[level])
        in_doubt = ancestry[f"{prefix}low"].to_numpy()[person, group] == 0
        name = f"{prefix}probability"
        capped[name] = segments[name].clip(upper=np.where(in_doubt, _MOST_IN_DOUBT, 1))
    return segments.assign(**capped)


def _phase(bundle: Bundle) -> list[list[Phased | None]]:
    """`phase_for_painting` of each run."""
    whole, weights = painting_model(bundle.panel)
    variants, results = bundle.panel.load().panel.variants, []
    for run, calls, assays in _people(bundle):
        given = None
        if weights.uses_phase:
            given = _given_phase(np.array(run.rows), bundle.parts, variants)
        left_out = np.array(run.excluded, np.intp)
        results.append(phase_for_painting(calls, assays, whole, weights, left_out, given))
    return results


def _given_phase(
    rows: Integers, parts: Sequence[Part], variants: pd.DataFrame
) -> GivenPhase | None:
    """The phase that these people's files give at the panel's SNPs, if any file gives one."""
    first = None
    for part in parts:
        inside, stored = np.flatnonzero(np.isin(rows, part.rows)), open_store(part.store)
        if len(inside) and stored.phase is not None:
            columns = rows[inside] - part.rows.start + part.columns.start
            aligned = align(stored.select(slice(columns.min(), columns.max() + 1)).load(), variants)
            if aligned.phase is not None:
                first = np.full((len(variants), len(rows)), -1, np.int8) if first is None else first
                first[:, inside] = aligned.phase[:, columns - columns.min()]
    return None if first is None else GivenPhase.from_alleles(first)


def _paint(bundle: Bundle, haplotypes: list[list[Phased | None]]) -> list[Painting]:
    loaded, paintings = bundle.panel.load(), []
    for (run, calls, assays), phased in zip(_people(bundle), haplotypes, strict=True):
        own = paint(calls, assays, *painting_model(bundle.panel, run.excluded), phased)
        unlinked = fit_thinned(loaded, calls, assays, "calibrated", run.excluded).resample(0, 0)
        paintings += with_short_tracts(own, unlinked, loaded.panel.region_continent)
    return paintings


def _tabulate(paintings: list[Painting], bundle: Bundle, resamples: int, seed: int) -> Painted:
    panel, (model, _) = bundle.panel.load().panel, painting_model(bundle.panel)
    rows = np.concatenate([run.rows for run in bundle.runs])
    regions = panel.regions["region"].to_numpy(object)
    people = {
        "row": rows,
        "side_certainty": np.round([each.side_certainty for each in paintings], 3),
    }
    parents = {
        "row": rows.repeat(2 * len(regions)),
        "side": np.tile(np.repeat([1, 2], len(regions)), len(rows)),
        "region": np.tile(regions, 2 * len(rows)),
        "estimate": np.ravel([each.parents for each in paintings]).round(6),
    }
    return Painted(
        labelled([painted_estimates(paintings, model, resamples, seed)], panel.regions),
        pd.DataFrame(people),
        _segments_table(paintings, rows, panel),
        pd.DataFrame(parents),
    )


def _segments_table(paintings: Sequence[Painting], rows: Integers, panel: Panel) -> pd.DataFrame:
    """Each segment runs from its first SNP to just before the next segment, or to the last SNP."""
    found = pd.concat(
        pd.DataFrame(vars(painting.segments)).assign(row=row)
        for row, painting in zip(rows, paintings, strict=True)
    )
    contigs, positions = panel.variants["contig"], panel.variants["position"].to_numpy(np.int64)
    first, last = found["start"].to_numpy(), found["stop"].to_numpy() - 1
    after = np.minimum(last + 1, len(positions) - 1)
    goes_on = (after > last) & (contigs.iloc[after].to_numpy() == contigs.iloc[last].to_numpy())
    regions = panel.regions.iloc[found["region"].to_numpy()]
    return pd.DataFrame(
        {
            "row": found["row"].to_numpy(),
            "side": found["side"].to_numpy() + 1,
            "chromosome": contigs.iloc[first].to_numpy(object),
            "start": positions[first],
            "end": np.where(goes_on, positions[after] - 1, positions[last]),
            "region": regions["region"].to_numpy(object),
            "probability": found["probability"].to_numpy().round(3),
            "continent": regions["continent"].to_numpy(object),
            "continent_probability": found["continent_probability"].to_numpy().round(3),
        }
    )


def _people(bundle: Bundle) -> Iterator[tuple[Run, Bits, Assays]]:
    (cohort, rows), assays = load_cohort(bundle.parts), load_assays(bundle.parts)
    for run in bundle.runs:
        people = np.searchsorted(rows, run.rows)
        yield run, cohort.bits[people], assays[people]
