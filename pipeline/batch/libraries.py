"""The `libraries` stage: which pseudo-haploid samples are one person, or close relatives.

Fingerprints hold too few of such samples' SNPs. So they are compared on the panel's, and those of
earlier plates are aligned and fitted again for the purpose.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pandas as pd

from pipeline.arrays import spans
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part, fit_assays, load_assays, load_cohort
from pipeline.codes import BLANK_ROLES, Role
from pipeline.errors import StorageError
from pipeline.genotypes.align import align
from pipeline.genotypes.store import open_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.loaded import LoadedPanel, PanelHandle
from pipeline.qc.low_coverage import is_low_coverage
from pipeline.relatedness.estimators import DUPLICATE, LEAST_ERRORS
from pipeline.relatedness.mismatch import Libraries, measure_mismatch, related_libraries
from pipeline.relatedness.relationships import Relationship
from pipeline.relatedness.second_opinion import with_second_opinion
from pipeline.relatedness.sharing import count_sharing
from pipeline.workspace.fingerprints import pseudo_haploid_ids
from pipeline.workspace.layout import Workspace
from pipeline.workspace.redaction import tombstone

log = logging.getLogger(__name__)

_ASSAY, _OTHER = ["digest", "sample_id"], ["other_digest", "other_id"]
_MEASURES = ["kinship", "ibd1", "ibd2", "relationship", "alternatives"]
_PAIRS = ["row", "other_row", *_ASSAY, *_OTHER, *_MEASURES, "snps", "concordance"]


@dataclass(frozen=True)
class Links:
    """What the stage finds.

    Attributes:
        pairs: A row for each related pair, and for each with one ID and two genomes, which has no
            `relationship`. The first is `row` of the batch (`digest`, `sample_id`). The other is
            `other_digest` and `other_id`, and a later `other_row`, or -1 on an earlier plate. The
            rest are the columns of `related_libraries`, and `snps` and `concordance` as in
            `Matches`.
        unchecked: The rows that share too few SNPs with some library for one person to show.
        unsearched: The earlier plates that could not be read.
    """

    pairs: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_PAIRS))
    unchecked: tuple[int, ...] = ()
    unsearched: tuple[str, ...] = ()

    @property
    def matches(self) -> pd.DataFrame:
        """The duplicates and conflicts, as `Matches.pairs` with `digest`."""
        same = self.pairs["relationship"] == Relationship.DUPLICATE
        one_id = self.pairs["sample_id"] == self.pairs["other_id"]
        conflict = one_id & (self.pairs["relationship"] == "")
        pairs = self.pairs.assign(same_genome=same)[same | conflict]
        exchange = dict(zip(_ASSAY + _OTHER, _OTHER + _ASSAY, strict=True))
        both_ways = pd.concat([pairs, pairs[pairs["other_row"] >= 0].rename(columns=exchange)])
        return both_ways[[*_ASSAY, *_OTHER, "snps", "concordance", "same_genome"]]


@dataclass(frozen=True)
class _Search:
    """`people` are the batch's libraries as row, digest and ID. `foreign` are rows of some.

    `earlier` are the plates to search, each as its digest and the IDs of its ancient samples.
    `filtered` are the digests of the batch's plates that have variant sites alone.
    """

    workspace: Workspace
    parts: tuple[Part, ...]
    people: tuple[tuple[int, str, str], ...]
    foreign: tuple[int, ...]
    earlier: tuple[tuple[str, tuple[str, ...]], ...]
    forgotten: tuple[str, ...]
    panel: PanelHandle
    filtered: tuple[str, ...]


def link_libraries(batch: Batch, samples: pd.DataFrame, parts: Sequence[Part]) -> Links:
    """Compare the batch's pseudo-haploid samples with each other and those of earlier plates."""
    ours = samples[samples["pseudo_haploid"] & ~samples["role"].isin(BLANK_ROLES)]
    if ours.empty:
        return Links()
    arrived = set().union(*map(batch.ledger.plates.arrived_by, ours["digest"].unique()))
    search = _Search(
        batch.workspace,
        tuple(part for part in parts if ours.index.isin(part.rows).any()),
        tuple(ours[_ASSAY].itertuples(name=None)),
        tuple(ours.index[ours["may_be_foreign"]]),
        tuple((d, _ancient_ids(batch, d)) for d in sorted(arrived.difference(samples["digest"]))),
        tuple(sorted(batch.ledger.erasure.tombstones())),
        batch.panel,
        tuple(ours["digest"][ours["own_sites"]].unique()),
    )
    return batch.stages.map_saved("libraries", _search, [search], batch.work)[0]


def _ancient_ids(batch: Batch, digest: str) -> tuple[str, ...]:
    rows = batch.ledger.samples.of_plate(digest)
    return tuple(sorted({row.sample_id for row in rows if row.role == Role.ANCIENT}))


def _search(search: _Search) -> Links:
    loaded, labels = search.panel.load(), pd.DataFrame(search.people, columns=["row", *_ASSAY])
    ours = _batch_libraries(search, labels, loaded)
    groups, named, unsearched = [ours], [labels], []
    unchecked = np.zeros(len(ours), np.bool_)
    for digest, ancient in search.earlier:
        try:
            for theirs, sample_ids in _stored(search, digest, ancient, loaded):
                mismatch = measure_mismatch(ours, theirs, loaded.reference)
                unchecked |= ~mismatch.checked.all(axis=1)
                kept = mismatch.close.any(axis=0) | sample_ids.isin(labels["sample_id"]).to_numpy()
                groups.append(theirs[np.flatnonzero(kept)])
                named.append(sample_ids[kept].to_frame().assign(row=-1, digest=digest))
        except StorageError as error:
            log.warning("%s; run `pipeline verify`", error)
            unsearched.append(digest)

    everyone, labels = Libraries.together(groups), pd.concat(named, ignore_index=True)
    mismatch = measure_mismatch(everyone, everyone, loaded.reference)
    another = ~np.eye(len(ours), len(everyone), dtype=np.bool_)
    unchecked |= (~mismatch.checked[: len(ours)] & another).any(axis=1)
    found = related_libraries(mismatch, everyone, loaded.reference)
    found = with_second_opinion(found, everyone, loaded.world, loaded.panel.variants)

    ids = pd.factorize(labels["sample_id"])[0]
    two_genomes = mismatch.kinship + LEAST_ERRORS * mismatch.error < DUPLICATE
    first, second = np.nonzero(np.triu(two_genomes & (ids[:, None] == ids), 1))
    conflicts = pd.DataFrame({"first": first, "second": second, "relationship": ""})
    pairs = pd.concat([found, conflicts], ignore_index=True)
    pairs = pairs[pairs["first"] < len(ours)]

    wanted = np.zeros((len(ours), len(everyone)), np.bool_)
    places = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    wanted[places] = True
    sharing = count_sharing(ours.cohort.bits, everyone.cohort.bits, wanted)[places]
    pairs = pairs.assign(snps=sharing.called, concordance=sharing.ibs2 / sharing.called)
    others = labels[["row", *_ASSAY]].set_axis(["other_row", *_OTHER], axis=1)
    pairs = pairs.join(labels, on="first").join(others, on="second")
    return Links(pairs[_PAIRS], tuple(labels["row"][: len(ours)][unchecked]), tuple(unsearched))


def _batch_libraries(search: _Search, labels: pd.DataFrame, panel: LoadedPanel) -> Libraries:
    """The libraries in `labels`, with all of their files' sites.

    QC leaves each person of a filtered file the sites that their strangers brought in. Two
    strangers would then agree at those that each brought in for the other.
    """
    cohort, rows = load_cohort(search.parts)
    groups = [Libraries.of(cohort, load_assays(search.parts), np.isin(rows, search.foreign))]
    places = pd.Series(np.flatnonzero(np.isin(rows, labels["row"])))
    for digest in search.filtered:
        names = labels["sample_id"][labels["digest"] == digest]
        for whole, sample_ids in _stored(search, digest, list(names), panel):
            start = sum(map(len, groups))
            places.update(names.map(dict(zip(sample_ids, count(start)))))
            groups.append(whole)
    return Libraries.together(groups)[places.to_numpy()]


def _stored(
    search: _Search, digest: str, ancient: Sequence[str], panel: LoadedPanel
) -> Iterator[tuple[Libraries, pd.Series]]:
    """A stored plate's libraries and their IDs, some at a time.

    Only a fit shows which of its `ancient` samples with heterozygous calls are libraries too.
    """
    found = pseudo_haploid_ids(search.workspace.plates / digest, search.workspace.arrays)
    candidates = dict.fromkeys([*found, *ancient])
    sample_ids = [name for name in candidates if tombstone(name) not in search.forgotten]
    for some in spans(len(sample_ids), CHUNK_SAMPLES):
        genotypes = open_store(search.workspace.store(digest)).named(sample_ids[some]).load()
        names, thin = genotypes.samples["sample_id"], is_low_coverage(genotypes)
        people = genotypes.samples.assign(pseudo_haploid=names.isin(found), low_coverage=thin)
        aligned = align(genotypes, panel.panel.variants)
        cohort, assays, fits = fit_assays(aligned, people, panel, ancient)
        if len(kept := np.flatnonzero(cohort.haploid)):
            yield Libraries.of(cohort, assays, fits["may_be_foreign"])[kept], names.iloc[kept]
