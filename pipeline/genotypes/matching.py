"""Which rows of two variant tables are the same SNP, and how their alleles correspond."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.arrays import Flags, Integers
from pipeline.genotypes.dataset import CONTIGS
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import as_text, map_text, string_bytes

UNSEEN, A, C, G, T, PLACEHOLDER_A, PLACEHOLDER_B, OTHER = range(8)
_CODES = {"": UNSEEN, "A": A, "C": C, "G": G, "T": T, "B": PLACEHOLDER_B}
_COMPLEMENT = np.array([UNSEEN, T, G, C, A, OTHER, OTHER, OTHER], np.int8)


class Fit(IntEnum):
    """How a file's letters at a SNP relate to the target's."""

    SAME_STRAND = 0
    OTHER_STRAND = 1
    AMBIGUOUS = 2
    """An A/T or C/G SNP, whose letters fit both strands."""
    NEITHER = 3
    NO_LETTERS = 4


@dataclass(frozen=True)
class Letters:
    """The two alleles of each variant, as this module's codes."""

    ref: Integers
    alt: Integers

    @classmethod
    def of(cls, variants: pd.DataFrame) -> Self:
        """Code a table's alleles. Where they are mostly A and B, its A is not adenine."""
        both = np.array(
            [
                map_text(variants[column], lambda allele: _CODES.get(allele, OTHER), pa.int8())
                for column in ("ref", "alt")
            ]
        )
        uses = np.bincount(both.ravel(), minlength=OTHER)
        beside_b = both[::-1] == PLACEHOLDER_B
        coded = uses[PLACEHOLDER_B] > uses[C] + uses[G] + uses[T]
        both[(both == A) & (beside_b | coded)] = PLACEHOLDER_A
        return cls(*both)

    def __getitem__(self, rows: Integers) -> Self:
        return type(self)(self.ref[rows], self.alt[rows])

    @property
    def are_snps(self) -> Flags:
        """Whether each variant has two different letters, and nothing longer."""
        known = (np.minimum(self.ref, self.alt) > UNSEEN) & (np.maximum(self.ref, self.alt) < OTHER)
        flags: Flags = known & (self.ref != self.alt)
        return flags

    @property
    def are_ambiguous(self) -> Flags:
        """Whether each variant is A/T or C/G, and so has the same letters on both strands."""
        flags: Flags = self.are_snps & (_COMPLEMENT[self.ref] == self.alt)
        return flags

    @property
    def are_bases(self) -> bool:
        """Whether any allele is a nucleotide."""
        return any(((codes >= A) & (codes <= T)).any() for codes in (self.ref, self.alt))

    @property
    def are_a_and_b(self) -> bool:
        """Whether the alleles are an array's A and B, with no base among them."""
        return self.are_codes and PLACEHOLDER_B in np.maximum(self.ref, self.alt)

    @property
    def are_codes(self) -> bool:
        """Whether the table has alleles, but only such as A/B or 1/2."""
        return bool(self.ref.any() or self.alt.any()) and not self.are_bases


def compare(ours: Letters, theirs: Letters) -> tuple[Integers, Flags]:
    """Row by row, the `Fit` of our letters to theirs, and whether our `alt` is their `ref`.

    One letter is enough where we never saw the other. At an ambiguous SNP the order assumes the
    same strand.
    """

    def equal(ref: Integers, alt: Integers) -> tuple[Flags, Flags]:
        def fits(letter: Integers, other: Integers) -> Flags:
            flags: Flags = (letter == UNSEEN) | ((letter == other) & (letter != OTHER))
            return flags

        return (
            fits(ref, theirs.ref) & fits(alt, theirs.alt),
            fits(ref, theirs.alt) & fits(alt, theirs.ref),
        )

    kept, swapped = equal(ours.ref, ours.alt)
    flipped, flipped_swapped = equal(_COMPLEMENT[ours.ref], _COMPLEMENT[ours.alt])
    same, other = kept | swapped, flipped | flipped_swapped
    fit = np.select(
        [(ours.ref == UNSEEN) & (ours.alt == UNSEEN), same & other, same, other],
        [Fit.NO_LETTERS, Fit.AMBIGUOUS, Fit.SAME_STRAND, Fit.OTHER_STRAND],
        Fit.NEITHER,
    )
    return fit.astype(np.int8), np.where(same, swapped, flipped_swapped)


NOWHERE = -1
OTHER_POSITION = "other_position"
"""An optional column of a target's variants: each one's position on a second build, or 0."""

_UNPLACED = CONTIGS.index("0")
_POSITION_BITS = 32
_MOST_DIGITS = 18
_RSID_IN_NAME = r"(?i)(?:^|[^a-z0-9])rs(?P<number>[0-9]+)(?:$|[^a-z0-9])"
_PLACE_IN_NAME = r"(?i)^(?:chr)?(?P<contig>[0-9]{1,2}|X|Y|MT?)[:_-](?P<position>[0-9]{1,9})(?:$|\D)"

_GENOME_LENGTH = 3e9
# Two tables share a build if this share agrees, of at least so many shared names or positions,
# or if they share so many times more positions than chance gives. Builds agree at about 1%.
_ENOUGH_NAMES = 20
_ENOUGH_POSITIONS = 100
_AGREEMENT = 0.9
_FAR_ABOVE_CHANCE = 100


def snp_names(variants: pd.DataFrame) -> pa.Array:
    """Each variant's rsID, even inside a probe name such as `GSA-rs123`; else its ID; else null."""
    return _rsids(as_text(variants["id"]))


def rs_numbers(ids: pa.Array) -> Integers:
    """The number of each ID's rsID, as `snp_names` finds it, or `NOWHERE`."""
    names = _rsids(ids)
    digits = pc.binary_replace_slice(names, 0, len("rs"), "")
    is_rsid = pc.and_(pc.starts_with(names, "rs"), pc.ascii_is_decimal(digits))
    is_rsid = pc.and_(is_rsid, pc.less_equal(pc.binary_length(digits), _MOST_DIGITS))
    return np.asarray(pc.if_else(is_rsid, digits, None).cast(pa.int64()).fill_null(NOWHERE))


def _rsids(ids: pa.Array) -> pa.Array:
    plain = pc.and_(pc.starts_with(ids, "rs"), pc.ascii_is_decimal(pc.ascii_ltrim(ids, "rs")))
    if plain.true_count == len(ids):
        return ids
    # Looking inside names is slow, so spare those that cannot hold an rsID.
    inside = pc.and_not(pc.match_substring(pc.ascii_lower(ids), "rs"), plain)
    if inside.true_count:
        rest = ids.filter(inside)
        numbers = pc.struct_field(pc.extract_regex(rest, _RSID_IN_NAME), "number")
        rsids = pc.coalesce(pc.binary_replace_slice(numbers, 0, 0, "rs"), rest)
        ids = pc.replace_with_mask(ids, inside, rsids)
    return pc.if_else(pc.equal(ids, ""), None, ids)


def snp_places(variants: pd.DataFrame) -> Integers:
    """Contig and position as one number that sorts in genome order, or `NOWHERE`.

    A variant with no position takes the one in its name, if that is like `1:69761:A:T`.
    """
    places = _places(contig_numbers(variants["contig"]), variants["position"].to_numpy())
    unknown = np.flatnonzero(places == NOWHERE)
    places[unknown] = _places_in_names(as_text(variants["id"]).take(unknown))
    return places


def places_by_build(target: pd.DataFrame) -> list[Integers]:
    """The target's `snp_places`, then those on its other build if it has `OTHER_POSITION`."""
    places = [snp_places(target)]
    if OTHER_POSITION in target:
        places.append(_places(contig_numbers(target["contig"]), target[OTHER_POSITION].to_numpy()))
    return places


@dataclass(frozen=True)
class SiteList:
    """Some variants, for skipping the rest of a large file.

    Attributes:
        places: Sorted, and closed by a number larger than any.
        names: The IDs that are neither an rsID nor a position.
    """

    places: Integers
    rs_numbers: pd.Index
    names: pd.Index

    @classmethod
    def of(cls, variants: pd.DataFrame) -> Self:
        names = snp_names(variants).drop_null().unique()
        numbers = rs_numbers(names)
        others = names.filter((numbers == NOWHERE) & (_places_in_names(names) == NOWHERE))
        places = np.sort(np.concatenate([*places_by_build(variants), [np.iinfo(np.int64).max]]))
        rsids = pd.Index(numbers[numbers != NOWHERE]).unique()
        return cls(places, rsids, pd.Index(others.to_pylist(), object))

    def holds(self, ids: pa.Array, contigs: pa.Array, positions: Integers) -> Flags:
        """Which of a file's records, in its own spelling, alignment could match to these."""
        places = _places(contig_numbers(contigs), positions)
        held: Flags = self.places[np.searchsorted(self.places, places)] == places
        held |= places == NOWHERE
        if len(self.rs_numbers):
            named = np.diff(string_bytes(ids)[1]) > len("rs")
            own = rs_numbers(ids if named.all() else ids.filter(named))
            held[named] |= self.rs_numbers.get_indexer(pd.Index(own)) >= 0
        if len(self.names):
            held |= self.names.get_indexer(pd.Index(ids.to_pylist(), object)) >= 0
        return held


def place_contigs(places: Integers) -> Integers:
    """The contig's number in each of `snp_places`, or `NOWHERE`."""
    return places >> _POSITION_BITS


def unpack_places(places: Integers) -> pd.DataFrame:
    """The `contig` and `position` that `snp_places` came from."""
    known = places != NOWHERE
    contigs = pd.Categorical.from_codes(np.where(known, place_contigs(places), _UNPLACED), CONTIGS)
    return pd.DataFrame({"contig": contigs, "position": known * (places % 2**_POSITION_BITS)})


def _places(contigs: Integers, positions: Integers) -> Integers:
    known = (contigs != _UNPLACED) & (positions > 0)
    return np.where(known, contigs.astype(np.int64) << _POSITION_BITS | positions, NOWHERE)


def _places_in_names(names: pa.Array) -> Integers:
    parts = pc.extract_regex(names, _PLACE_IN_NAME)
    positions = pc.struct_field(parts, "position").cast(pa.int64()).fill_null(0)
    return _places(contig_numbers(pc.struct_field(parts, "contig")), np.asarray(positions))


def _find(keys: pa.Array, among: pa.Array) -> Integers:
    """Where each key is in `among`; `NOWHERE` if it is null, or there twice or not at all."""
    coded = among.dictionary_encode()
    codes = np.asarray(coded.indices.fill_null(len(coded.dictionary)))
    rows = np.full(len(coded.dictionary) + 1, NOWHERE)
    rows[codes] = np.arange(len(among))
    rows[np.bincount(codes, minlength=len(rows)) > 1] = NOWHERE
    rows[-1] = NOWHERE
    return rows[np.asarray(pc.index_in(keys, coded.dictionary).fill_null(-1))]


def _find_places(places: Integers, among: Integers) -> Integers:
    """The same for places, which as a rule are in order, and so are quicker to search than hash."""
    known, rows, uses = np.unique(among, return_index=True, return_counts=True)
    rows = np.append(np.where((uses == 1) & (known != NOWHERE), rows, NOWHERE), NOWHERE)
    at = np.searchsorted(known, places)
    return np.where(np.append(known, NOWHERE)[at] == places, rows[at], NOWHERE)


@dataclass(frozen=True)
class Candidates:
    """The rows of a file that share a name or a position with a row of the target.

    The arrays that depend on positions have a column for each build that the target knows.

    Attributes:
        rows: Their numbers in the file, ascending.
        by_name, by_place: The target's row with that name or position, or `NOWHERE`.
        name_is_place: The name only spells out the position, so it holds on one build only.
        moved: The name is at another position in the target.
        letters_tell: The row has two letters, which makes them a test of `by_place`.
        letters_fit: Its letters are those at `by_place`; a single letter must be unflipped.
        contigs: Their contigs' numbers.
    """

    rows: Integers
    by_name: Integers
    by_place: Integers
    name_is_place: Flags
    moved: Flags
    letters_tell: Flags
    letters_fit: Flags
    contigs: Integers

    def __getitem__(self, chosen: Integers) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def resolve(self, variants: int, target: int, target_contigs: int) -> Integers:
        """The target's row for each candidate, or `NOWHERE`, given the sizes of the two tables."""
        # A file of every base has the positions of both builds, and the letters of one.
        for build in np.argsort(-self.letters_fit.sum(axis=0), kind="stable"):
            if self._is_on(build, variants, target, target_contigs):
                by_name = np.where(self.name_is_place & (build > 0), NOWHERE, self.by_name)
                return np.where(by_name == NOWHERE, self.by_place[:, build], by_name)
        return np.where(self.name_is_place, NOWHERE, self.by_name)

    def _is_on(self, build: int, variants: int, target: int, shared_contigs: int) -> bool:
        """Whether shared names have the same positions or, lacking those, shared positions abound.

        Builds coincide along a few stretches, so the positions must be spread over the genome.
        Dense files also meet by chance, but then with unrelated letters.
        """
        by_place, proper = self.by_place[:, build], ~self.name_is_place
        placed = by_place != NOWHERE
        stayed = np.count_nonzero(placed & (self.by_name == by_place) & proper)
        named = int(stayed + np.count_nonzero(self.moved[:, build] & proper))
        hits = int(np.count_nonzero(placed))
        if named and named >= min(_ENOUGH_NAMES, hits):
            return bool(stayed >= _AGREEMENT * named)
        spread = np.count_nonzero(np.bincount(self.contigs[placed])) > shared_contigs / 2
        if not spread or hits < min(_ENOUGH_POSITIONS, variants / 2, target / 2):
            return False
        if hits > _FAR_ABOVE_CHANCE * variants * target / _GENOME_LENGTH:
            return True
        telling = placed & self.letters_tell
        tested = telling if telling.any() else placed
        confirmed = np.unique(by_place[tested & self.letters_fit[:, build]])
        return len(confirmed) >= _AGREEMENT * len(np.unique(by_place[tested]))


def find_candidates(
    variants: pd.DataFrame, letters: Letters, target: pd.DataFrame, target_letters: Letters
) -> tuple[Candidates, int]:
    """The candidates for a match, and the number of contigs that both tables cover."""
    names, places, builds = snp_names(variants), snp_places(variants), places_by_build(target)
    by_name = _find(names, snp_names(target))
    by_place = np.stack([_find_places(places, known) for known in builds])
    shared = set(pd.unique(place_contigs(places))) & set(pd.unique(place_contigs(builds[0])))

    rows = np.flatnonzero((by_name != NOWHERE) | (by_place != NOWHERE).any(axis=0))
    places, by_name, letters = places[rows], by_name[rows], letters[rows]
    by_place = by_place[:, rows].T
    there = np.where(by_name == NOWHERE, NOWHERE, np.stack(builds)[:, by_name])
    comparable = (places != NOWHERE) & (there != NOWHERE)
    moved, contigs = comparable & (places != there), place_contigs(places)
    # A change of build takes only a handful of SNPs to another chromosome.
    by_name[comparable[0] & (contigs != place_contigs(there[0]))] = NOWHERE
    name_is_place = comparable[0] & ~moved[0] & (_places_in_names(names.take(rows)) == places)

    fit = np.stack([compare(letters, target_letters[at])[0] for at in by_place.T])
    fits = (fit < Fit.NEITHER) & (letters.are_snps | (fit != Fit.OTHER_STRAND))
    fits &= by_place.T != NOWHERE
    found = Candidates(
        rows, by_name, by_place, name_is_place, moved.T, letters.are_snps, fits.T, contigs
    )
    return found, len(shared - {NOWHERE})
