"""Files whose sites were chosen by their own people's alleles.

Joint calling lists only the sites at which someone has the alternate allele, and `plink --maf` or
`--mac` those with enough copies of both. A person then keeps the sites that their own rare allele
brought in, and loses the like of them where they lack it, so they seem to carry too many rare
alleles. The sites that strangers to them would have put in the file anyway are free of that bias.

Single reads and likelihoods have no copies to count, and ANGSD's `-SNP_pval` draws no sharp line.
For them the evidence of an allele, on the phred scale, takes the place of its count.
"""

from dataclasses import replace

import numpy as np

from pipeline.arrays import Calls, Flags, Floats, Integers, spans
from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, Genotypes
from pipeline.genotypes.packed import pack
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.relatedness.sharing import count_sharing

_REMEDY = (
    "call genotypes at all of the panel's sites (in ANGSD, with -sites and without -SNP_pval or "
    "-minMaf), and do not filter them by frequency"
)
FEW_PEOPLE = (
    "the file lists only the sites at which one of its few people has a non-reference or a minor "
    f"allele, and absent sites cannot be taken as homozygous; {_REMEDY}"
)
OWN_SITES = (
    "its file lists only the sites that vary among its people, so those that it brought in itself "
    f"were left out; {_REMEDY}"
)

_SAMPLED_SNPS, _FEWEST_SAMPLED = 50_000, 5000
_SAMPLED_CALLS = _SAMPLED_SNPS * CHUNK_SAMPLES
# In complete files of real people, no count of an allele has five times as many sites as all the
# lower counts together. Callers leave a few, where they rejected a candidate or lost its only call.
_MOST_BELOW = 0.2
# Lists of common SNPs come nearer, but only where the next count has many more sites still.
_LEVEL, _MOST_BELOW_A_SLOPE = 0.7, 0.03
# Above this mean frequency the alternate allele is the major one, which no site lacks anyway.
_MOST_ALTERNATE = 0.68
# With fewer sites than this at the floor, in number or as a share, little is shown or moved.
_FEWEST_AT_FLOOR, _LEAST_SHARE_AT_FLOOR = 30, 0.003
# People are unrelated under this KING kinship, which absent sites do not change.
_UNRELATED = 0.06
# With fewer unrelated people than this, so many sites are left out that strangers look related.
_FEWEST_STRANGERS = 6

# The evidence of one read. No filter asks for more than this many of them.
_ONE_READ, _MOST_READS = 25, 6
# A site is safely in the file with the evidence of this quantile of its sites; or with this many
# times that, where no sharp line was drawn.
_WEAKEST_SITES, _MARGIN = 0.02, 1.3
# Single reads of relatives differ at under this share of the rate among the closest strangers,
# given so many sites that both have.
_RELATED_MISMATCH, _FEWEST_SHARED = 0.85, 30


def without_own_sites(genotypes: Genotypes, reads: Flags | None = None) -> tuple[Genotypes, Flags]:
    """If a file's sites were chosen so, leave each person those that strangers alone would keep.

    Args:
        genotypes: People of one file, in memory.
        reads: Who has single reads or likelihoods in place of genotypes.

    Returns:
        The people, unchanged if the file is complete; and who has too few strangers beside them.
    """
    people, some = len(genotypes.samples), sampled_sites(genotypes)
    reads = np.zeros(people, np.bool_) if reads is None else reads
    if not any(floors := site_floors(some, reads)):
        return genotypes, np.zeros(people, np.bool_)
    strangers = _strangers_by_reads(alleles(some, reads)) if reads.any() else _strangers(some)
    calls, likelihoods = np.asarray(genotypes.calls), genotypes.likelihoods
    dropped = np.zeros(calls.shape, np.bool_)
    for snps in spans(len(calls), _SAMPLED_SNPS):
        for own, floor in zip(alleles(genotypes, reads, snps), floors, strict=True):
            dropped[snps] |= own @ strangers < floor
    if likelihoods is not None:
        likelihoods = np.where(dropped[:, :, None], np.uint8(0), np.asarray(likelihoods))
    calls = np.where(dropped, np.int8(ABSENT), calls)
    alone = strangers.sum(axis=1) < _FEWEST_STRANGERS
    return replace(genotypes, calls=calls, likelihoods=likelihoods), alone


def sampled_sites(genotypes: Genotypes) -> Genotypes:
    """Enough of a file's autosomal sites to show how they were chosen: calls and likelihoods."""
    autosomal = np.flatnonzero(genotypes.variants["contig"].isin(AUTOSOMES))
    most = _SAMPLED_CALLS // max(len(genotypes.samples), CHUNK_SAMPLES)
    needed = replace(genotypes, phase=None, quality=None, masked=None)
    return needed.at(autosomal[:: len(autosomal) // max(most, _FEWEST_SAMPLED) + 1])


def site_floors(sampled: Genotypes, reads: Flags) -> tuple[float, float]:
    """The least of the two `alleles` that a file's sites had to have; zeros if it is complete."""
    if sampled.merged or sampled.variants.empty:
        return 0, 0
    if _by_reads(reads):
        return _evidence_floors(*alleles(sampled, reads).sum(axis=2))
    return _floors(np.asarray(sampled.calls))


def alleles(genotypes: Genotypes, reads: Flags, snps: slice = slice(None)) -> Floats:
    """What each person has of the alternate allele and the reference, (2, SNPs, people)."""
    own = genotypes.calls[snps, :]
    copies: Floats = (np.stack([own, 2 - own]) * (own >= 0)).astype(np.float32)
    if not _by_reads(reads):
        return copies
    evidence: Floats = np.where(reads, copies / 2, 2 * copies) * _ONE_READ
    if genotypes.likelihoods is None:
        return evidence
    phred = np.moveaxis(genotypes.likelihoods[snps, :], 2, 0)
    return np.where(phred.any(axis=0), phred[::2], evidence)


def _by_reads(reads: Flags) -> bool:
    return bool(2 * reads.sum() > len(reads))


def _strangers(sampled: Genotypes) -> Flags:
    bits = pack(np.asarray(sampled.calls))
    return np.asarray(count_sharing(bits, bits).king < _UNRELATED)


def _strangers_by_reads(evidence: Floats) -> Flags:
    """Whose alleles differ about as often as those of the others who are most like them."""
    alternate, reference = evidence / evidence.sum(axis=0).clip(1)
    opposite, seen = alternate.T @ reference, alternate + reference
    shared = seen.T @ seen
    mismatch = np.where(shared < _FEWEST_SHARED, np.inf, (opposite + opposite.T) / shared.clip(1))
    np.fill_diagonal(mismatch, np.inf)
    near = np.sort(mismatch)[:, min(_FEWEST_STRANGERS, len(mismatch)) - 1].clip(max=1)
    least = _RELATED_MISMATCH * np.minimum.outer(near, near)
    return np.asarray(np.isfinite(mismatch) & (mismatch >= least))


def _evidence_floors(alternate: Floats, reference: Floats) -> tuple[float, float]:
    """`_floors` for reads, from each site's total evidence of each allele."""

    def floor(totals: Floats) -> float:
        if not 0 < _floor((totals // _ONE_READ).astype(np.intp)) <= _MOST_READS:
            return 0
        weakest = float(np.quantile(totals, _WEAKEST_SITES))
        return weakest * (1 if weakest == totals.min() else _MARGIN)

    minor = floor(np.minimum(alternate, reference))
    # Where the alternate allele is the commoner one, every site has some without any filter.
    return minor or floor(alternate) * (np.median(alternate) < np.median(reference)), minor


def _floors(calls: Calls) -> tuple[int, int]:
    """The fewest copies of the alternate allele, and of the reference, that a site had to have.

    They show among the sites with the commonest number of calls, if that is most of the people.
    """
    called = np.count_nonzero(calls >= 0, axis=1)
    usual = int(np.bincount(called, minlength=1).argmax())
    # A file that leaves out every homozygous reference call is for `align` to refuse.
    if usual < 2 or 2 * usual < calls.shape[1] or not (calls == 0).any():
        return 0, 0
    alternate = calls[called == usual].clip(0).sum(axis=1)
    minor = _floor(np.minimum(alternate, 2 * usual - alternate))
    by_calling = _floor(alternate) > 0 and alternate.mean() < _MOST_ALTERNATE * 2 * usual
    return max(minor, int(by_calling)), minor


def _floor(copies: Integers) -> int:
    """The count below which sites are lacking; 0 if there is none."""
    sites = np.bincount(copies)
    enough = sites >= max(_FEWEST_AT_FLOOR, _LEAST_SHARE_AT_FLOOR * len(copies))
    rising = sites < _LEVEL * np.append(sites[1:], 0)
    below = sites.cumsum() - sites
    cliffs = enough & (below < np.where(rising, _MOST_BELOW_A_SLOPE, _MOST_BELOW) * sites)
    return int(np.argmax(cliffs[1:]) + 1) if cliffs[1:].any() else 0
