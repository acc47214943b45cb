"""The `shared-segments` stage: relatives in the batch, the rest of the workspace and the panel.

Two of a lab's samples are compared on all the SNPs that their arrays share, from the index stored
with each plate. A sample and a reference are compared on the panel's SNPs.
"""

import logging
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers, spans
from pipeline.batch.kinship import Kinship
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part, load_cohort
from pipeline.codes import Source
from pipeline.errors import StorageError
from pipeline.panel.loaded import PanelHandle
from pipeline.relatedness.duplicates import Plate
from pipeline.relatedness.fingerprints import Fingerprints, SnpList
from pipeline.relatedness.relatives import ESTIMATES, PAIR, Relatives, compare, describe
from pipeline.relatedness.segments import Genome
from pipeline.workspace.layout import Workspace
from pipeline.workspace.plates import open_indexes

log = logging.getLogger(__name__)

# A task holds up to 576 of the batch's people, and reads up to 100 other plates one at a time.
_PARTS_PER_TILE, _PLATES_PER_TASK, _OTHERS_AT_ONCE = 6, 100, 1024

type _Proposed = tuple[tuple[int, int, float, float, float], ...]
type _Errors = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Found:
    """What the stage finds.

    Attributes:
        relatives: As `describe` gives them. `first` is a row of the batch, and `second` a row of
            `others`.
        others: `other_id`, `other_plate`, `other_source` and `other_digest`.
        unsearched: How many stored plates were too damaged to be searched.
    """

    relatives: Relatives
    others: pd.DataFrame
    unsearched: int


@dataclass(frozen=True)
class Members:
    """Some people of a stored plate, and the numbers that the results give them."""

    digest: str
    ids: tuple[str, ...]
    numbers: Sequence[int]


@dataclass(frozen=True)
class Tile:
    """Some people against others.

    `proposed` has the `kinship` stage's pairs, if it saw both. `errors` has the number and the
    `opposite_rate` of those who are known to have one.
    """

    workspace: Path
    ours: tuple[Members, ...]
    theirs: tuple[Members, ...]
    proposed: _Proposed | None
    errors: _Errors = ()


@dataclass(frozen=True)
class _PanelTile:
    parts: tuple[Part, ...]
    rows: tuple[int, ...]
    panel: PanelHandle
    proposed: _Proposed
    errors: _Errors


def find_shared_segments(
    batch: Batch,
    people: pd.DataFrame,
    kinship: Kinship,
    parts: Sequence[Part],
    passed_over: Set[str],
) -> Found:
    """Search for the relatives of `people`, the diploid rows of the batch whose calls are sound.

    Of the workspace's plates, those with a digest in `passed_over` are not searched.
    """
    tiles = [
        (group, own)
        for group in batched(parts, _PARTS_PER_TILE)
        if len(own := people[people.index.isin([row for part in group for row in part.rows])])
    ]
    # People are numbered as the batch's rows, then the panel's, then those of the other plates.
    first_reference = parts[-1].rows.stop
    assert batch.plan.panel
    stored = list(_stored(batch, passed_over, first_reference + batch.plan.panel.references))

    jobs = [
        Tile(
            batch.workspace.root,
            _members(a),
            _members(b),
            _proposed(kinship.in_batch, "other_row", a, b),
            _errors(a) + _errors(b),
        )
        for (_, a), (_, b) in combinations_with_replacement(tiles, 2)
        if len(people) > 1
    ] + [
        Tile(batch.workspace.root, _members(own), plates, None, _errors(own))
        for (_, own), plates in product(tiles, batched(stored, _PLATES_PER_TASK))
    ]
    searched = batch.stages.map_saved("shared-segments", search_plates, jobs, batch.work)
    panel_jobs = [
        _PanelTile(
            group,
            tuple(own.index),
            batch.panel,
            _proposed(kinship.in_panel, "panel_row", own),
            _errors(own),
        )
        for group, own in tiles
        if batch.plan.panel.references
    ]
    in_panel = batch.stages.map_saved("shared-segments", _search_panel, panel_jobs, batch.work)

    references = first_reference + np.arange(batch.plan.panel.references)
    found = [relatives for relatives, _ in searched]
    found += [relatives.renumbered(range(first_reference), references) for relatives, _ in in_panel]
    relatives = describe(Relatives.together(found))
    others = [_named(people[["sample_id", "plate", "digest"]], Source.BATCH)]
    if in_panel:
        named = pd.DataFrame({"sample_id": in_panel[0][1], "plate": "", "digest": ""}, references)
        others.append(_named(named, Source.PANEL))
    others.append(_named(_stored_relatives(batch, stored, relatives.pairs), Source.EARLIER))
    unsearched = set().union(*(damaged for _, damaged in searched))
    return Found(relatives, pd.concat(others), len(unsearched))


def _stored(batch: Batch, passed_over: Set[str], number: int) -> Iterator[Members]:
    """Whoever has a current result on each of the workspace's other plates.

    Plates that arrived later count too. Their own search passed over anyone here who was waiting
    for a decision.
    """
    for digest, ids in batch.ledger.relatives.current_customers():
        if digest not in passed_over:
            yield Members(digest, tuple(ids), range(number, number := number + len(ids)))


def _members(people: pd.DataFrame) -> tuple[Members, ...]:
    return tuple(
        Members(digest, tuple(plate["sample_id"]), tuple(plate.index))
        for digest, plate in people.groupby("digest", sort=False)
    )


def _proposed(
    pairs: pd.DataFrame, other: str, ours: pd.DataFrame, theirs: pd.DataFrame | None = None
) -> _Proposed:
    chosen = pairs["row"].isin(ours.index) & (theirs is None or pairs[other].isin(theirs.index))
    return tuple(pairs.loc[chosen, ["row", other, *ESTIMATES]].itertuples(index=False, name=None))


def _errors(people: pd.DataFrame) -> _Errors:
    return tuple(people["opposite_rate"][people["opposite_rate"] > 0].round(4).items())


def _rates_of(errors: _Errors, numbers: Integers) -> Floats:
    known = dict(errors)
    return np.array([known.get(number, 0.0) for number in numbers.tolist()])


def _named(people: pd.DataFrame, source: Source) -> pd.DataFrame:
    names = people.set_axis(["other_id", "other_plate", "other_digest"], axis=1)
    return names.assign(other_source=str(source))


def _stored_relatives(batch: Batch, stored: Sequence[Members], pairs: pd.DataFrame) -> pd.DataFrame:
    related = set(pairs["second"])
    rows = {
        number: (name, batch.ledger.samples.assay(plate.digest, name, batch.id).plate, plate.digest)
        for plate in stored
        for number, name in zip(plate.numbers, plate.ids, strict=True)
        if number in related
    }
    return pd.DataFrame(rows.values(), pd.Index(rows, int), range(3), dtype="str")


def search_plates(tile: Tile) -> tuple[Relatives, set[str]]:
    """One task. Returns the relatives, and the digests of plates that could not be searched."""
    read, damaged, found = open_indexes(Workspace(tile.workspace)), set[str](), []
    ours = [group for members in tile.ours for group in _groups(members, read, damaged)]
    # Our few people are moved to each other array, so that the many are used as they are stored.
    movers = [lru_cache(2)(group.at) for group, _ in ours]
    for members in tile.theirs:
        for (theirs, others), own in product(_groups(members, read, damaged), range(len(ours))):
            group, rows = ours[own]
            moved, genome = movers[own](theirs.snps), _genome(theirs.snps)
            placed = group.snps if _genome(group.snps).length else theirs.snps
            for some in spans(len(others), _OTHERS_AT_ONCE):
                if (wanted := rows[:, None] < others[some]).any():
                    proposed = _among(tile.proposed, rows, others[some])
                    errors = np.add.outer(
                        *(_rates_of(tile.errors, n) for n in (rows, others[some]))
                    )
                    people = moved.bits, theirs.bits[some]
                    relatives = compare(*people, genome, wanted, proposed, errors)
                    if len(relatives.pairs):
                        relatives = relatives.renumbered(rows, others[some])
                        positions = placed.variants["position"].to_numpy()
                        found.append(relatives.placed(_genome(placed), positions))
    return Relatives.together(found), damaged


def _groups(
    members: Members, read: Callable[[str], Plate], damaged: set[str]
) -> Iterator[tuple[Fingerprints, Integers]]:
    """The diploid members of each of the plate's arrays, with their numbers."""
    try:
        groups = read(members.digest).groups
    except StorageError as error:
        log.warning("%s; run `pipeline verify`", error)
        damaged.add(members.digest)
        return
    for group in groups:
        places = pd.Index(members.ids).get_indexer(group.sample_ids)
        if (kept := (places >= 0) & ~group.haploid).any():
            yield group if kept.all() else group[kept], np.asarray(members.numbers)[places[kept]]


@lru_cache(maxsize=4)
def _genome(snps: SnpList) -> Genome:
    return Genome.of(snps.variants)


def _among(proposed: _Proposed | None, first: Integers, second: Integers) -> pd.DataFrame | None:
    """The proposed pairs among these people, by their places in `first` and `second`."""
    if proposed is None:
        return None
    pairs = pd.DataFrame(proposed, columns=PAIR + ESTIMATES)
    for side, numbers in zip(PAIR, (first, second), strict=True):
        pairs[side] = pd.Index(numbers).get_indexer(pairs[side])
    return pairs[(pairs[PAIR] >= 0).all(axis=1)]


def _search_panel(tile: _PanelTile) -> tuple[Relatives, list[str]]:
    """The relatives, with `second` a row of the panel's samples, and the IDs of those samples."""
    panel = tile.panel.load().panel
    cohort, rows = load_cohort(tile.parts)
    chosen = np.isin(rows, tile.rows)
    genome, references = Genome.of(panel.variants), np.arange(len(panel.bits))
    wanted = np.ones((chosen.sum(), len(references)), np.bool_)
    proposed = _among(tile.proposed, rows[chosen], references)
    errors = _rates_of(tile.errors, rows[chosen])[:, None]
    relatives = compare(cohort.bits[chosen], panel.bits, genome, wanted, proposed, errors)
    relatives = relatives.placed(genome, panel.variants["position"].to_numpy())
    return relatives.renumbered(rows[chosen], references), panel.samples["sample_id"].tolist()
