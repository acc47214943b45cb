"""The `duplicates` stage: is each sample who its ID says, given all that the workspace has seen?"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.batch.libraries import Links
from pipeline.batch.plan import Batch
from pipeline.batch.supersede import corrected_pairs
from pipeline.codes import BLANK_ROLES, Action, Kind, Reason, Role, Source, Status
from pipeline.relatedness.duplicates import Matches
from pipeline.workspace.fingerprints import find_matches
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.plates import mend_fingerprints
from pipeline.workspace.redaction import tombstone

_DECIDED = "rejected", "plate_rejected", "doubted", "plate_doubted", "restored"
_FLAGS = dict.fromkeys(("accepted", "superseded", *_DECIDED), bool)
_OTHER = ["other_plate", "other_role", "other_study", *_FLAGS]

# With this share of their calls made up, strangers can look like one person.
_MOSTLY_FILLED = 0.25


@dataclass(frozen=True)
class Identities:
    """What the fingerprints show.

    Attributes:
        reasons: A row per sample: `duplicate`, `identity_conflict` and `withdrawn`.
        check: Per sample: `checked`; `not checked` if some arrays share too few SNPs with it; or
            `incomplete` if an earlier plate is too damaged to be searched.
        pairs: A row per sample (`row`) and other assay with its genome or its ID. That one is
            `other_row`, if it is `in_batch`.
        corrected: Such rows for the earlier assays that this batch's plates correct. They raise no
            alarm, and are not among `pairs`.
    """

    reasons: pd.DataFrame
    check: pd.Series
    pairs: pd.DataFrame
    corrected: pd.DataFrame


@dataclass(frozen=True)
class _Search:
    plates: Path
    arrays: Path
    digest: str
    others: tuple[str, ...]


def check_identities(batch: Batch, samples: pd.DataFrame, links: Links) -> Identities:
    """Compare each plate with those that arrived with or before it.

    Later plates are left out so that estimating a plate again does not change its verdicts.
    Pairs of pseudo-haploid samples come from their `links`.
    """
    workspace, digests = batch.workspace, samples["digest"].unique().tolist()
    earlier = {own: batch.ledger.plates.arrived_by(own) for own in digests}
    tombstones = batch.ledger.erasure.tombstones()
    lost = mend_fingerprints(workspace, sorted(set().union(*earlier.values())), tombstones)
    searches = [
        _Search(workspace.plates, workspace.arrays, own, tuple(d for d in others if d not in lost))
        for own, others in earlier.items()
    ]
    matches = batch.stages.map_saved("duplicates", _search, searches, batch.work)
    found = pd.concat(m.pairs.assign(digest=own) for own, m in zip(digests, matches, strict=True))
    if len(linked := links.matches):
        ways = zip(linked["digest"], linked["other_digest"], strict=True)
        found = pd.concat([found, linked[[other in earlier[own] for own, other in ways]]])
        found = found.drop_duplicates(["digest", "sample_id", "other_digest", "other_id"])
    # A plate that an interrupted `forget` did not reach still has the person's fingerprints.
    found = found[~found["other_id"].map(tombstone).isin(tombstones)]
    ours = samples[["digest", "sample_id", "plate", "role", "study"]].reset_index(names="row")
    pairs = ours.merge(found.astype({"sample_id": str, "digest": str}))
    keys = pd.MultiIndex.from_frame(pairs[["other_digest", "other_id"]])
    # A control matches each of its earlier assays from every plate.
    described = {key: _describe_assay(batch.ledger, batch.id, *key) for key in keys.unique()}
    pairs[_OTHER] = pd.DataFrame([described[key] for key in keys], pairs.index, _OTHER).astype(
        _FLAGS
    )
    assays = pd.MultiIndex.from_frame(ours[["digest", "sample_id"]])
    pairs["other_row"] = assays.get_indexer(keys)
    pairs["in_batch"] = pairs["other_row"] >= 0
    pairs["other_source"] = np.where(pairs["in_batch"], Source.BATCH.value, Source.EARLIER.value)
    pairs = pairs[~pairs["role"].isin(BLANK_ROLES) & ~pairs["other_role"].isin(BLANK_ROLES)]
    made_up = samples.index[samples["reference_fill"] > _MOSTLY_FILLED]
    pairs = pairs[~pairs[["row", "other_row"]].isin(made_up).all(axis=1)]
    withdrawn = samples.index.isin(_repeats_of_withdrawn(pairs))
    pairs = pairs[~pairs["superseded"]]
    corrected = pairs[corrected_pairs(batch, samples, pairs)]
    other = ["other_digest", "other_id"]
    pairs = pairs[~pairs.set_index(other).index.isin(corrected.set_index(other).index)]
    unchecked = pd.concat((pd.Series(match.unchecked) for match in matches), ignore_index=True)
    check = ((unchecked > 0) | samples.index.isin([*links.unchecked, *made_up])).map(
        {False: "checked", True: "not checked"}
    )
    needed = {digest for digest in lost if not _is_withdrawn(batch.ledger, digest)}
    incomplete = [own for own, others in earlier.items() if needed.intersection(others)]
    check[samples["digest"].isin(incomplete).to_numpy()] = "incomplete"
    if not all(_is_withdrawn(batch.ledger, digest) for digest in links.unsearched):
        check[samples["pseudo_haploid"].to_numpy()] = "incomplete"
    reasons = _identity_reasons(pairs, samples.index).assign(withdrawn=withdrawn)
    return Identities(reasons, check, pairs, corrected)


def _repeats_of_withdrawn(pairs: pd.DataFrame) -> pd.Series:
    """The rows with the ID and the genome of an assay that a reviewer took to be someone else's.

    Calling a plate again must not undo that decision. A plate that comes back with some IDs
    changed is the correction that its withdrawal asked for.
    """
    pairs = pairs[pairs["same_genome"] & ~pairs["in_batch"] & (pairs["role"] != Role.CONTROL)]
    same_id = pairs["sample_id"] == pairs["other_id"]
    unchanged = same_id.groupby([pairs["plate"], pairs["other_digest"]]).transform("all")
    same_plate = unchanged & (pairs["plate"] == pairs["other_plate"])
    doubted = same_id & (pairs["doubted"] | (pairs["plate_doubted"] & same_plate))
    stands = pairs["accepted"] & ~pairs["rejected"] & ~pairs["plate_rejected"]
    vouched = pairs["row"].isin(pairs["row"][same_id & (stands | pairs["restored"])])
    return pairs["row"][doubted & ~vouched]


def _is_withdrawn(ledger: Ledger, digest: str) -> bool:
    """Whether all of a stored plate was sent for recollection, so that it could raise no alarm."""
    decisions = ledger.review.standing([digest])
    rejected = {key for key, made in decisions.items() if made.action == Action.RECOLLECT}
    return all(
        (digest, Kind.PLATE, row.sheet_plate) in rejected for row in ledger.samples.of_plate(digest)
    )


def _search(search: _Search) -> Matches:
    others = [search.plates / digest for digest in search.others]
    return find_matches(search.plates / search.digest, others, search.arrays)


def _describe_assay(ledger: Ledger, batch: int, digest: str, sample_id: str) -> list[object]:
    """The `_OTHER` columns, as this batch has the assay or else as the newest one does."""
    assay = ledger.samples.assay(digest, sample_id, batch)
    decisions = ledger.review.standing([digest])
    subjects = (Kind.SAMPLE, sample_id), (Kind.PLATE, assay.sheet_plate)
    made = [decisions.get((digest, *subject)) for subject in subjects]
    return [
        *(assay.plate, str(assay.role), assay.study, assay.status == Status.ESTIMATED),
        assay.reasons == Reason.SUPERSEDED,
        *(bool(each and each.action == Action.RECOLLECT) for each in made),
        *(bool(each and each.doubts_identity) for each in made),
        any(each.clears([Reason.WITHDRAWN]) for each in made if each),
    ]


def _identity_reasons(pairs: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    same_id, same_genome = pairs["sample_id"] == pairs["other_id"], pairs["same_genome"]
    earlier = ~pairs["in_batch"]
    # Controls go by many names, and a study extracts one specimen several times.
    expected = (pairs["role"] == pairs["other_role"]) & (
        (pairs["role"] == "control")
        | ((pairs["role"] == "ancient") & (pairs["study"] == pairs["other_study"]))
    )
    # An old mix-up must not raise its alarm for ever: not once its assay has been sent for
    # recollection, and not against someone whose ID and genome have been accepted together.
    vouched = pairs["row"].isin(pairs["row"][earlier & same_id & same_genome & pairs["accepted"]])
    # Within a batch, each of a pair needs its own decision unless a whole plate was at fault.
    open_question = ~(pairs["plate_rejected"] | (earlier & (vouched | pairs["rejected"])))
    flagged = {
        "duplicate": open_question & same_genome & ~same_id & ~expected,
        "identity_conflict": open_question & same_id & ~same_genome,
    }
    return pd.DataFrame({code: rows.isin(pairs["row"][hit]) for code, hit in flagged.items()}, rows)
