"""The one alignment step: any file's calls, at a panel's SNPs, counting the panel's alleles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.genotypes.dataset import (
    ABSENT,
    AUTOSOMES,
    FIELDS,
    HIGHEST_PL,
    MISSING,
    UNPHASED,
    Genotypes,
    Masked,
    from_vcf,
    rows_of,
    swap_alleles,
)
from pipeline.genotypes.matching import (
    NOWHERE,
    UNSEEN,
    Fit,
    Letters,
    compare,
    find_candidates,
    place_contigs,
    snp_names,
    snp_places,
)
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.reference_blocks import expand_blocks
from pipeline.genotypes.strand import turned_at_ambiguous

OVERLAP_FLOOR = 10_000
# A file is on the target's strand if, of at least so many unambiguous SNPs, this share is.
# Mixed-strand exports flip about half, and a sound file only the odd misannotated probe.
STRAND_SNPS = 1_000
STRAND_AGREEMENT = 0.999

# Real people are homozygous reference at a third or more of an array's SNPs. Under this share of so
# many calls, a VCF lists only variants.
_ENOUGH_CALLS = 100
_FEWEST_REFERENCE_CALLS = 0.01
# Of one person's calls, errors put a hundredth at most in conflict. A Luhya parent and a simulated
# child differ at 27% of SNPs, so this share finds them if a ninth of the SNPs is repeated.
_MOST_IN_CONFLICT = 0.03

VARIANTS_ONLY = (
    "the VCF lists only this person's non-reference calls, and absent sites cannot be taken as "
    "homozygous reference; call genotypes at all of the panel's sites"
)
UNKNOWN_BASES = (
    "the gVCF's reference blocks cannot be used, since nothing shows which of the "
    "panel's alleles is the genome's base; check the genome build, build the panel from a VCF, or "
    "genotype the gVCF at the panel's sites"
)
TWO_PEOPLE = (
    "the file lists many SNPs twice with different calls, as if two people's data had been "
    "joined; use each person's own file"
)
# The likelihoods of a call that came with none, indexed by the call.
_CERTAIN = np.concatenate([HIGHEST_PL * (1 - np.eye(3)), np.zeros((1, 3))]).astype(np.uint8)
_NOT_BASES = (
    "the alleles are codes such as A/B, not bases; name the array's manifest, or export the "
    "alleles as letters"
)


@dataclass(frozen=True)
class Aligned:
    """A file's calls at the target's SNPs.

    Attributes:
        calls: Copies of the target's `alt`, in its order; `MISSING` where absent or unusable.
        counts: The target's SNPs by fate. They are `matched`, of which some were `flipped` to the
            other strand; or `absent`; or dropped as `strand_ambiguous` or for `allele_mismatch`.
            `repeated` counts the file's further probes for a SNP, and `unplaced` its variants on
            no chromosome. `masked_depth` and the like, for each `Masked`, count the matched SNPs
            at which a person's call was not used, as a mean over people.
            Where each person has their own file, these are the means over people.
        refusals: Why a sample can get no estimate whatever the overlap, by its ID.
        phase, likelihoods: As in `Genotypes`, for the target's SNPs and alleles. None if the file
            has none. A call that came without likelihoods is given as certain.
    """

    calls: Calls
    counts: dict[str, int]
    refusals: dict[str, str]
    phase: Calls | None = None
    likelihoods: NDArray[np.uint8] | None = None


type _Fields = dict[str, NDArray[Any]]


def overlap_floor(panel_snps: int) -> int:
    """How many usable SNPs give an estimate on any panel, and are never shared by chance."""
    return min(OVERLAP_FLOOR, -(-panel_snps // 2))


def usable_variants(variants: pd.DataFrame) -> Integers:
    """The rows fit to be a panel's SNPs, in genome order: autosomal, two letters, one per SNP.

    Of repeated probes the first is kept. A position whose rows disagree on the letters has more
    than two alleles and is left out.
    """
    letters, places, names = Letters.of(variants), snp_places(variants), snp_names(variants)
    contigs = np.where(places == NOWHERE, contig_numbers(variants["contig"]), place_contigs(places))
    findable = (places != NOWHERE) | np.asarray(names.is_valid())
    rows = np.flatnonzero((contigs < len(AUTOSOMES)) & letters.are_snps & findable)
    rows = rows[np.lexsort((places[rows], contigs[rows]))]

    repeats = (np.diff(places[rows], prepend=NOWHERE) == 0) & (places[rows] != NOWHERE)
    again = np.flatnonzero(repeats)
    fit, _ = compare(letters[rows[again]], letters[rows[again - 1]])
    rows = rows[~repeats & ~np.isin(places[rows], places[rows[again[fit == Fit.NEITHER]]])]

    names = names.take(rows)
    identifies = np.asarray(pc.starts_with(names, "rs").fill_null(False)) | (
        places[rows] == NOWHERE
    )
    return np.delete(rows, names.to_pandas().duplicated().to_numpy() & identifies)


def align(genotypes: Genotypes, target: pd.DataFrame, frequencies: Floats | None = None) -> Aligned:
    """Match SNPs by name or position, and alleles by letter on either strand.

    A/T and C/G SNPs are used only if the file is on the target's strand throughout. Repeated
    probes give one call where those that were called agree. The result for a person is the same
    whichever other people of the file are selected. A gVCF's reference blocks are expanded.

    Args:
        genotypes: Any dataset.
        target: The SNPs to align to, with the columns of `Genotypes.variants`.
        frequencies: Of the target's `alt`. With them, a person's A/T and C/G SNPs must also fit
            as well as their others do.

    >>> target = pd.DataFrame([dict(id="rs1", contig="1", position=5, ref="A", alt="G")])
    >>> samples = pd.DataFrame({"sample_id": ["Ann", "Bob"], "sex": ""})
    >>> other_strand = Genotypes(target.assign(ref="C", alt="T"), samples, np.int8([[0, 1]]))
    >>> aligned = align(other_strand, target)
    >>> aligned.calls.tolist(), aligned.counts["flipped"]
    ([[2, 1]], 1)
    """
    unexpanded = np.zeros(len(genotypes.samples), bool)
    if "end" in genotypes.variants:
        genotypes, unexpanded = expand_blocks(genotypes, target)
    variants, samples = genotypes.variants, genotypes.samples
    letters, target_letters = Letters.of(variants), Letters.of(target)
    candidates, contigs = find_candidates(variants, letters, target, target_letters)
    arrays = {name: array for name, array in genotypes.fields.items() if name != "quality"}
    found = {name: rows_of(array, candidates.rows) for name, array in arrays.items()}
    found_letters, only_variants = (
        letters[candidates.rows],
        variants_only(samples, best_guesses(found)),
    )
    if genotypes.merged and len(samples):
        by_person = {name: values.swapaxes(0, 1).copy() for name, values in found.items()}
        columns, tallies, joined = [], [], np.zeros(len(samples), bool)
        for person in range(len(samples)):
            own = {name: values[person] for name, values in by_person.items()}
            present = np.flatnonzero((own["calls"] != ABSENT) | (own.get("masked", 0) != 0))
            own = {name: values[present, None] for name, values in own.items()}
            places = candidates[present].resolve(len(variants), len(target), contigs)
            column, tally, joined[person : person + 1] = _place(
                own, _carried(found_letters[present], own), places, target_letters
            )
            columns.append(column)
            tallies.append(tally)
        fields = {
            name: np.stack([column[name][:, 0] for column in columns]).swapaxes(0, 1)
            for name in columns[0]
        }
        counts = {fate: round(mean) for fate, mean in pd.DataFrame(tallies).mean().items()}
    else:
        places = candidates.resolve(len(variants), len(target), contigs)
        fields, counts, joined = _place(found, found_letters, places, target_letters)
    if frequencies is not None:
        dropped = _drop_turned(fields, frequencies, target_letters.are_ambiguous)
        counts["matched"] -= dropped
        counts["strand_ambiguous"] += dropped
    counts["unplaced"] = int((variants["contig"] == "0").sum())

    refusals = dict.fromkeys(samples["sample_id"][only_variants], VARIANTS_ONLY)
    refusals |= dict.fromkeys(samples["sample_id"][unexpanded], UNKNOWN_BASES)
    refusals |= dict.fromkeys(samples["sample_id"][joined], TWO_PEOPLE)
    if target_letters.are_bases and letters.are_codes:
        refusals = dict.fromkeys(samples["sample_id"], _NOT_BASES)
    return Aligned(counts=counts, refusals=refusals, **fields)


def variants_only(samples: pd.DataFrame, calls: Calls) -> Flags:
    """Whose VCF omits their reference calls: `calls` are almost never 0, as in no real genome.

    A panel's SNPs tell best, since variant callers do write 0/0 at candidates that they rejected.
    """
    if not from_vcf(samples).any():
        return np.zeros(len(samples), bool)
    called, reference = np.count_nonzero(calls >= 0, axis=0), np.count_nonzero(calls == 0, axis=0)
    lacking = (called >= _ENOUGH_CALLS) & (reference < _FEWEST_REFERENCE_CALLS * called)
    return np.asarray(lacking & from_vcf(samples))


def _drop_turned(fields: _Fields, frequencies: Floats, ambiguous: Flags) -> int:
    """Erase the `ambiguous` SNPs of whoever has some turned. Returns the mean number erased."""
    guesses = best_guesses(fields)
    turned = turned_at_ambiguous(guesses, frequencies, ambiguous)
    cells = np.ix_(np.flatnonzero(ambiguous), np.flatnonzero(turned))
    dropped = np.count_nonzero(guesses[cells] >= 0)
    for name, nothing in (("calls", MISSING), ("phase", UNPHASED), ("likelihoods", 0)):
        if name in fields:
            fields[name][cells] = nothing
    return round(int(dropped) / max(len(turned), 1))


def best_guesses(found: _Fields) -> Calls:
    """The calls or, where there is none, the likeliest genotype."""
    if (likelihoods := found.get("likelihoods")) is None:
        return found["calls"]
    guessed = (found["calls"] < 0) & likelihoods.any(axis=2)
    return np.where(guessed, likelihoods.argmin(axis=2).astype(np.int8), found["calls"])


def _carried(letters: Letters, own: _Fields) -> Letters:
    """Only the letters that one person's file gave: the others came from other people's files."""
    calls = own["calls"][:, 0]
    uncalled = calls == ABSENT  # A masked call of a VCF, which lists both letters.
    return Letters(
        np.where((calls == 0) | (calls == 1) | uncalled, letters.ref, UNSEEN),
        np.where((calls > 0) | uncalled, letters.alt, UNSEEN),
    )


def _place(
    found: _Fields, letters: Letters, places: Integers, target: Letters
) -> tuple[_Fields, dict[str, int], Flags]:
    """Put one file's rows at their `places` in the target.

    Returns:
        The target's fields, what became of the rows, and whose rows are `_of_two_people`.
    """
    rows = np.flatnonzero(places != NOWHERE)
    places, letters = places[rows], letters[rows]
    fit, swapped = compare(letters, target[places])
    same, flipped = np.bincount(fit, minlength=len(Fit))[[Fit.SAME_STRAND, Fit.OTHER_STRAND]]
    established = same + flipped >= STRAND_SNPS and same >= STRAND_AGREEMENT * (same + flipped)
    usable = fit <= (Fit.AMBIGUOUS if established else Fit.OTHER_STRAND)

    used, to, size = rows[usable], places[usable], len(target.ref)
    recoded = _recode(found["calls"][used], letters[np.flatnonzero(usable)], swapped[usable])
    calls = _combine(recoded, to, size)
    fields: _Fields = {"calls": calls}
    if "phase" in found:
        phase = _combine(swap_alleles("phase", found["phase"][used], swapped[usable]), to, size)
        fields["phase"] = np.where(calls < 0, np.int8(UNPHASED), phase)
    if "likelihoods" in found:
        likelihoods = swap_alleles("likelihoods", found["likelihoods"][used], swapped[usable])
        likelihoods = _combine_likelihoods(likelihoods, to, size)
        stated = likelihoods.any(axis=2, keepdims=True)
        fields["likelihoods"] = np.where(stated, likelihoods, _CERTAIN[calls])

    def snps(chosen: Flags) -> Flags:
        return np.bincount(places[chosen], minlength=len(calls)) > 0

    matched = snps(usable)
    ambiguous = snps(fit == Fit.AMBIGUOUS) & ~matched
    mismatched = snps(fit == Fit.NEITHER) & ~matched & ~ambiguous
    fates = {
        "matched": matched,
        "flipped": snps(fit == Fit.OTHER_STRAND),
        "strand_ambiguous": ambiguous,
        "allele_mismatch": mismatched,
        "absent": ~(matched | ambiguous | mismatched),
    }
    counts = {fate: int(np.count_nonzero(flags)) for fate, flags in fates.items()}
    counts["repeated"] = len(recoded) - counts["matched"]
    masked = found["masked"][used] if "masked" in found else np.zeros(0, np.int8)
    for reason in list(Masked)[1:]:
        mean = np.count_nonzero(masked == reason) / max(1, calls.shape[1])
        counts[f"masked_{reason.name.lower()}"] = round(mean)
    return fields, counts, _of_two_people(recoded, to, calls)


def _of_two_people(probes: Calls, places: Integers, combined: Calls) -> Flags:
    """Whose repeated probes conflict too often to be one person's."""
    if len(probes) < _ENOUGH_CALLS + np.count_nonzero(np.bincount(places)):
        return np.zeros(probes.shape[1], bool)
    called = probes >= 0
    in_conflict = np.count_nonzero(called & (combined[places] < 0), axis=0)
    return np.asarray(in_conflict > _ENOUGH_CALLS + _MOST_IN_CONFLICT * called.sum(axis=0))


def _recode(calls: Calls, letters: Letters, swapped: Flags) -> Calls:
    """Count the target's `alt`, in place. A call of an allele that has no letter is no call."""
    unknown = calls < 0
    for letter, free_of_it in ((letters.ref, 2), (letters.alt, 0)):
        rows = np.flatnonzero(letter == UNSEEN)
        unknown[rows] |= calls[rows] != free_of_it
    turn = swapped.astype(np.int8)[:, None]
    calls *= 1 - 2 * turn
    calls += 2 * turn
    calls |= -unknown.view(np.int8)
    return calls


def _combine(probes: Calls, places: Integers, snps: int) -> Calls:
    """One row per SNP, from any number of probes for each."""
    calls = np.full((snps, probes.shape[1]), MISSING, np.int8)
    calls[places] = probes
    repeated = np.flatnonzero(np.bincount(places, minlength=snps)[places] > 1)
    if len(repeated):
        repeated = repeated[np.argsort(places[repeated], kind="stable")]
        shared, starts = np.unique(places[repeated], return_index=True)
        highest = np.maximum.reduceat(probes[repeated], starts)
        # Unsigned, a missing call is the largest value, so neither extreme sees it.
        lowest = np.minimum.reduceat(probes[repeated].view(np.uint8), starts).view(np.int8)
        calls[shared] = np.where(highest == lowest, highest, MISSING)
    return calls


def _combine_likelihoods(probes: NDArray[np.uint8], places: Integers, snps: int) -> NDArray[Any]:
    """One row per SNP. Repeated records may share reads, so each genotype gets its best value."""
    likelihoods = FIELDS["likelihoods"].filled(snps, probes.shape[1])
    likelihoods[places] = probes
    repeated = np.bincount(places, minlength=snps)[places] > 1
    some, shared = probes[repeated], places[repeated]
    likelihoods[shared] = HIGHEST_PL
    np.minimum.at(likelihoods, shared, np.where(some.any(axis=2, keepdims=True), some, HIGHEST_PL))
    likelihoods[shared] -= likelihoods[shared].min(axis=2, keepdims=True)
    return likelihoods
