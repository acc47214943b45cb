"""A batch's tables of relatives, and the check of reported parents against them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from pipeline.batch.duplicates import Identities
from pipeline.batch.kinship import Kinship
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part
from pipeline.batch.shared_segments import Found, find_shared_segments
from pipeline.codes import BLANK_ROLES, MIXED_UP, Action, Reason, Source, Status
from pipeline.qc.samples import has_reason
from pipeline.relatedness.relationships import Relationship, alternatives
from pipeline.relatedness.relatives import PAIR as NUMBERS
from pipeline.results import COLUMNS, PAIR

# Calls that are a mixture, noise, made up or misread show a kinship that is nobody's.
_NO_EVIDENCE = {
    Reason.HETEROZYGOSITY,
    Reason.FILLED_CALLS,
    Reason.POOR_FIT,
    Reason.UNUSABLE_FILE,
    Reason.SUPERSEDED,
}
# A sample is listed with this many of its copies, so that n copies do not make n squared rows.
_COPIES_LISTED = 3
_LABELS = ["sample_id", "plate"]


@dataclass(frozen=True)
class Families:
    """What a batch knows of who is related.

    Attributes:
        relatives, shared_segments: The result tables of those names.
        reasons: Per sample, `parent_mismatch`: it is in a reported parentage that is false.
        notice: What to say of the batch's plates if the search was not complete.
    """

    relatives: pd.DataFrame
    shared_segments: pd.DataFrame
    reasons: pd.DataFrame
    notice: str


def find_families(
    batch: Batch,
    samples: pd.DataFrame,
    plates: pd.DataFrame,
    parts: Sequence[Part],
    kinship: Kinship,
    identities: Identities,
) -> Families:
    """Find the relatives of samples that have their verdicts.

    A sample that failed, was rejected or is on a mixed-up plate may be someone else's DNA. It is
    listed only as a duplicate, which is evidence of the mix-up.
    """
    legible = ~samples["role"].isin(BLANK_ROLES) & ~has_reason(samples["reasons"], _NO_EVIDENCE)
    mixed_up = samples["plate"].isin(plates["plate"][has_reason(plates["reasons"], MIXED_UP)])
    failed = (samples["status"] == Status.RECOLLECT) | (samples["decision"] == Action.RECOLLECT)
    named = legible & ~mixed_up & ~failed
    people = samples[named & ~samples["pseudo_haploid"]]
    # A plate that this batch corrects is about to be superseded.
    passed_over = {*samples["digest"], *identities.corrected["other_digest"]}
    found = find_shared_segments(batch, people, kinship, parts, passed_over)

    pairs = pd.concat(
        [
            _labelled(found.relatives.pairs, found, samples),
            _unsegmented(samples, kinship, legible, named),
            _copies(samples, identities.pairs),
            *_earlier_libraries(batch, samples[named], kinship.earlier, passed_over),
        ],
        ignore_index=True,
    ).sort_values("row", kind="stable")
    duplicate = pairs["relationship"] == Relationship.DUPLICATE
    replicate = (pairs["sample_id"] == pairs["other_id"]) & (pairs["other_source"] != Source.PANEL)
    pairs = pairs[~(replicate & duplicate)].drop_duplicates(PAIR)
    pairs = _without_surplus(pairs).reindex(columns=COLUMNS["relatives"]).reset_index(drop=True)
    described = pd.Series(alternatives(pairs.assign(covered_cm=0)), dtype="str")
    pairs["alternatives"] = pairs["alternatives"].astype("str").fillna(described)

    segments = _labelled(found.relatives.segments, found, samples).merge(pairs[PAIR])
    mismatch = _parent_mismatch(batch, people, pairs, passed_over).reindex(
        samples.index, fill_value=False
    )
    notice = (
        f"{found.unsearched} stored plates are too damaged to be searched for relatives; "
        "run `pipeline verify`."
    )
    return Families(
        pairs.astype({"segments": "Int64"}),
        segments.sort_values("row", kind="stable", ignore_index=True)[COLUMNS["shared_segments"]],
        mismatch.to_frame(Reason.PARENT_MISMATCH),
        notice if found.unsearched else "",
    )


def _labelled(table: pd.DataFrame, found: Found, samples: pd.DataFrame) -> pd.DataFrame:
    """Pairs or segments, with `row` and both people's labels in place of their numbers."""
    table = table.sort_values(NUMBERS, kind="stable").rename(columns={"first": "row"})
    return table.join(samples[_LABELS], on="row").join(found.others, on="second")


def _unsegmented(
    samples: pd.DataFrame, kinship: Kinship, legible: pd.Series, named: pd.Series
) -> pd.DataFrame:
    """The `kinship` stage's pairs that segments have no say in: duplicates, and pseudo-haploids."""
    others = samples[_LABELS].set_axis(["other_id", "other_plate"], axis=1)
    in_batch = kinship.in_batch.join(others, on="other_row").assign(other_source=str(Source.BATCH))
    in_panel = kinship.in_panel.rename(columns={"reference_id": "other_id"})
    in_panel = in_panel.assign(other_plate="", other_source=str(Source.PANEL), other_row=-1)
    pairs = pd.concat([in_batch, in_panel], ignore_index=True).join(samples[_LABELS], on="row")

    def involves(flags: pd.Series) -> pd.Series:
        return pairs[["row", "other_row"]].isin(samples.index[flags]).any(axis=1)

    duplicate = pairs["relationship"] == Relationship.DUPLICATE
    haploid = involves(samples["pseudo_haploid"]) & ~involves(~named)
    return pairs[~involves(~legible) & (duplicate | haploid)]


def _earlier_libraries(
    batch: Batch, people: pd.DataFrame, pairs: pd.DataFrame, passed_over: set[str]
) -> Iterator[pd.DataFrame]:
    """The pseudo-haploid `people`'s relatives who have a current estimate on an earlier plate."""
    pairs = pairs[
        pairs["row"].isin(people.index) & (pairs["relationship"] != Relationship.DUPLICATE)
    ]
    for _, own in pairs.groupby(["other_digest", "other_id"]):
        digest, name = own.iloc[0][["other_digest", "other_id"]]
        current = batch.ledger.relatives.current_assays(name, controls=False)
        if digest in set(current) - passed_over:
            plate = batch.ledger.samples.assay(digest, name, batch.id).plate
            own = own.assign(other_plate=plate, other_source=str(Source.EARLIER))
            yield own.join(people["plate"], on="row")


def _copies(samples: pd.DataFrame, matches: pd.DataFrame) -> pd.DataFrame:
    """The duplicates that fingerprints show. One within the batch is found from both sides."""
    once = matches["same_genome"] & (~matches["in_batch"] | (matches["row"] < matches["other_row"]))
    refused = samples.index[has_reason(samples["reasons"], {Reason.UNUSABLE_FILE})]
    copies = matches[once & ~matches[["row", "other_row"]].isin(refused).any(axis=1)]
    return copies[["row", *PAIR]].assign(
        kinship=0.5, ibd1=0.0, ibd2=1.0, relationship=str(Relationship.DUPLICATE)
    )


def _without_surplus(pairs: pd.DataFrame) -> pd.DataFrame:
    """Leave out all but a sample's first few copies, and all but a relative's newest assay."""
    duplicate = pairs["relationship"] == Relationship.DUPLICATE
    in_batch, earlier = (pairs["other_source"] == s for s in (Source.BATCH, Source.EARLIER))
    earlier_copies = pairs[duplicate & earlier].groupby("row").cumcount()
    batch_copies = pairs[duplicate & in_batch].groupby(["other_id", "other_plate"]).cumcount()
    copies = pd.concat([earlier_copies, batch_copies])
    repeated = pairs[~duplicate & earlier].duplicated(["row", "other_id"], keep="last")
    return pairs.drop([*copies.index[copies >= _COPIES_LISTED], *repeated.index[repeated]])


def _parent_mismatch(
    batch: Batch, people: pd.DataFrame, pairs: pd.DataFrame, digests: set[str]
) -> pd.Series:
    """Which of `people` are reported as a child or a parent of someone genotyped, and are not.

    Either of the two could be the swapped sample, so both are marked if both are in the batch.
    The plates with these `digests` are the batch's own, or took no part.
    """
    confirmed = pairs[pairs["relationship"] == Relationship.PARENT_CHILD]
    known = {
        frozenset([(one, plate), other])
        for one, plate, other in confirmed[[*_LABELS, "other_id"]].to_numpy()
    } | {
        frozenset([(other, plate), one])
        for one, other, plate in confirmed[["sample_id", *PAIR[2:4]]].to_numpy()
    }
    rows = people.groupby("sample_id").groups
    mismatch = pd.Series(False, people.index)
    for reported in batch.ledger.relatives.parentages(digests, rows):
        child, parent = reported.sample_id, reported.other_id
        children = [row for row in rows.get(child, ()) if people["digest"][row] == reported.digest]
        suspects = []
        if parent in rows or _elsewhere(batch, parent, digests):
            suspects += [(row, parent) for row in children]
        if children or reported.digest in _elsewhere(batch, child, digests):
            suspects += [(row, child) for row in rows.get(parent, ())]
        for row, other in suspects:
            mismatch[row] |= frozenset([tuple(people.loc[row, _LABELS]), other]) not in known
    return mismatch


def _elsewhere(batch: Batch, sample_id: str, digests: set[str]) -> set[str]:
    """The other plates on which an ID took part in the search."""
    return set(batch.ledger.relatives.current_assays(sample_id, controls=False)) - digests
