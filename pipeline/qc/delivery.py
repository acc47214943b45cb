"""Faults of the file, not of the DNA: missing stretches, unmatched SNPs, an absent X.

New DNA would mend none of them, so none may send a sample for recollection.
"""

from itertools import groupby

import numpy as np
import pandas as pd

from pipeline.arrays import Calls, Flags, Integers
from pipeline.codes import BLANK_ROLES, Reason
from pipeline.genotypes.genetic_map import detect_build
from pipeline.qc.samples import is_legible, is_sparse
from pipeline.qc.sex import NOT_CHECKED
from pipeline.qc.thresholds import Thresholds

SMALL_OVERLAP = "its array shares too few SNPs with the panel; build a panel for this array"
NO_OVERLAP = (
    "the likely cause is another genome build than the panel's, or else another array or "
    "species; lift it over, or build a panel that suits it"
)

_WINDOW = 1_000_000
# The fewest windows with panel SNPs and no call that make a stretch. Inside a chromosome it exceeds
# the long-range LD regions that people remove on purpose (the MHC is 10 Mb); at a chromosome's
# end, where a cut falls, it need only exceed the telomere.
_INTERIOR_WINDOWS, _TERMINAL_WINDOWS = 15, 5
# Calls that the person should have there, at their density elsewhere. Chance leaves such a stretch
# empty once in e^30, which leaves room for the clumping of capture data.
_FEWEST_EXPECTED_CALLS = 30
_MOST_NAMED = 6
# Unrelated lists of positions share far less than this; any two real arrays share more.
_CHANCE_OVERLAP = 0.01


def missing_stretches(calls: Calls, variants: pd.DataFrame) -> list[str]:
    """For each person, the stretches of the panel in which they have no call, in words.

    Args:
        calls: Aligned to the panel, shaped (variants, samples).
        variants: The panel's SNPs, in genome order.

    Returns:
        Text such as `chromosome 13 from 45 Mb, chromosomes 14 to 22`, or empty if there is none.
    """
    contig, names = pd.factorize(variants["contig"])
    megabase = variants["position"].to_numpy() // _WINDOW
    starts = np.flatnonzero(np.diff(contig, prepend=-1) | np.diff(megabase, prepend=0))
    windows = pd.DataFrame(
        {
            "contig": names[contig[starts]],
            "megabase": megabase[starts],
            "snps": np.diff(starts, append=len(calls)),
        }
    )
    first = np.diff(contig[starts], prepend=-1) != 0
    called = np.ascontiguousarray(calls.T) >= 0
    empty = ~np.logical_or.reduceat(called, starts, axis=1)
    return [
        _in_words(_stretches(own, first, windows, count), windows, first) if own.any() else ""
        for own, count in zip(empty, np.count_nonzero(called, axis=1), strict=True)
    ]


def _stretches(empty: Flags, first: Flags, windows: pd.DataFrame, calls: int) -> Integers:
    """The start and stop of each run of one person's `empty` windows that chance cannot explain."""
    starts = np.flatnonzero(first | np.diff(empty, prepend=False))
    stops = np.append(starts[1:], len(empty))
    snps = np.add.reduceat(windows["snps"].to_numpy(), starts)
    terminal = np.append(first, True)[stops]
    whole = first[starts] & terminal
    long = stops - starts >= np.where(terminal, _TERMINAL_WINDOWS, _INTERIOR_WINDOWS)
    density = calls / max(snps[~(whole & empty[starts])].sum(), 1)
    missing = empty[starts] & (whole | long) & (density * snps >= _FEWEST_EXPECTED_CALLS)
    # Small chromosomes that are each within chance may not be so together.
    absent = empty[starts] & whole
    if density * snps[absent].sum() >= _FEWEST_EXPECTED_CALLS:
        missing |= absent
    return np.column_stack([starts[missing], stops[missing]])


def _in_words(stretches: Integers, windows: pd.DataFrame, first: Flags) -> str:
    if not len(stretches):
        return ""
    contig, megabase = windows["contig"].to_numpy(), windows["megabase"].to_numpy()
    ends, whole, parts = np.append(first, True), [], []
    for start, stop in stretches:
        if first[start] and ends[stop]:
            whole.append(int(contig[start]))
        else:
            until = "" if ends[stop] else f" to {megabase[stop - 1] + 1}"
            parts.append(f"chromosome {contig[start]} from {megabase[start]}{until} Mb")
    if len(parts) > _MOST_NAMED:
        parts[_MOST_NAMED:] = [f"{len(parts) - _MOST_NAMED} other stretches"]
    runs = [[n for _, n in run] for _, run in groupby(enumerate(whole), lambda p: p[1] - p[0])]
    named = ", ".join(f"{r[0]} to {r[-1]}" if len(r) > 1 else str(r[0]) for r in runs)
    return ", ".join([*parts, *([f"chromosome{'s' * (len(whole) > 1)} {named}"] if whole else [])])


def beyond_chance(variants: pd.DataFrame, panel: pd.DataFrame, fates: dict[str, int]) -> bool:
    """Whether a file has more of the `panel`'s SNPs, by `Aligned.counts`, than chance matches."""
    found = fates["matched"] > _CHANCE_OVERLAP * min(len(variants), len(panel))
    return found and fates["matched"] > fates["allele_mismatch"]


def overlap_cause(variants: pd.DataFrame, panel: pd.DataFrame, fates: dict[str, int]) -> str:
    """The likely reason why a file has too few of the `panel`'s SNPs, given `Aligned.counts`."""
    ours, theirs = detect_build(panel), detect_build(variants)
    both_named = all(table["id"].str.startswith("rs").mean() > 0.5 for table in (variants, panel))
    if fates["allele_mismatch"] > fates["matched"] and 2 * fates["allele_mismatch"] > len(panel):
        return "its alleles are not the panel's; export them as letters, or name the manifest"
    if ours and theirs and ours != theirs and not both_named:
        return f"its genome build is {theirs} and the panel's is {ours}; lift it over or add rsIDs"
    if beyond_chance(variants, panel, fates):
        return SMALL_OVERLAP
    if fates["unplaced"] > len(variants) / 20:
        return (
            "many of its SNPs are on no human chromosome, so it is likely from another species, "
            "or lacks the positions that the array's manifest gives"
        )
    if both_named:
        return "its rsIDs are not the panel's, so it is likely from another array or species"
    return NO_OVERLAP


def delivery_reasons(
    samples: pd.DataFrame, thresholds: Thresholds, snp_floor: int | pd.Series
) -> pd.DataFrame:
    """Whose file is at fault: a boolean column per reason code, as `sample_reasons` gives.

    Args:
        samples: As `sample_reasons` takes them, and with these columns:
            missing_stretches: See the function.
            alone_on_array: See `mark_unassayed`.
            refusal: Why the calls cannot be aligned, if they cannot.
            lacks_chromosomes: Whether the file has no SNP at all on some chromosome of the panel.
            sex_check_due: Whether a sex was reported in order to be checked.
    """
    sparse, short = is_sparse(samples), samples["snps_used"] < snp_floor
    stretches = samples["missing_stretches"] != ""
    sound = ~sparse & (samples["call_rate"] >= thresholds.call_rate)
    # A sparse sample may well be short of SNPs, but hardly has thousands and none of the panel's.
    elsewhere = (samples["calls"] >= snp_floor) & (
        samples["snps_used"] < _CHANCE_OVERLAP * snp_floor
    )
    cut = stretches & samples["lacks_chromosomes"]
    unusable = (samples["refusal"] != "") | (short & (sound | elsewhere) & ~cut)
    unchecked = samples["sex_check_due"] & (samples["inferred_sex"] == NOT_CHECKED)
    reasons = pd.DataFrame(
        {
            Reason.INCOMPLETE: (stretches | (samples["alone_on_array"] & ~sparse)) & ~unusable,
            Reason.SEX_UNCHECKED: unchecked
            & thresholds.require_sex_check
            & is_legible(samples, thresholds)
            & ~(sparse | unusable),
            Reason.UNUSABLE_FILE: unusable,
        }
    )
    reasons.loc[samples["role"].isin(BLANK_ROLES)] = False
    return reasons
