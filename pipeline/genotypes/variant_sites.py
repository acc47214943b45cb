"""Files whose sites were chosen by their own people's alleles.

Joint calling lists only the sites at which someone has the alternate allele, and `plink --maf` or
`--mac` those with enough copies of both. A person then keeps the sites that their own rare allele
brought in, and loses the like of them where they lack it, so they seem to carry too many rare
alleles. The sites that strangers to them would have put in the file anyway are free of that bias.
"""

from dataclasses import replace

import numpy as np

from pipeline.arrays import Calls, Flags, Integers, spans
from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, Genotypes
from pipeline.genotypes.packed import pack
from pipeline.relatedness.sharing import count_sharing

FEW_PEOPLE = (
    "the file lists only the sites at which one of its few people has a non-reference or a minor "
    "allele, and absent sites cannot be taken as homozygous; call genotypes at all of the "
    "panel's sites, and do not filter them by frequency"
)

_SAMPLED_SNPS = 50_000
# In complete files of real people, no count of an allele has five times as many sites as all the
# lower counts together. Callers leave a few, where they rejected a candidate or lost its only call.
_MOST_BELOW = 0.2
# With fewer sites than this at the floor, in number or as a share, little is shown or moved.
_FEWEST_AT_FLOOR, _LEAST_SHARE_AT_FLOOR = 30, 0.003
# People are unrelated under this KING kinship, which absent sites do not change.
_UNRELATED = 0.06
# With fewer unrelated people than this, so many sites are left out that strangers look related.
_FEWEST_STRANGERS = 6


def without_own_sites(genotypes: Genotypes) -> tuple[Genotypes, Flags]:
    """If a file's sites were chosen so, leave each person those that strangers alone would keep.

    Args:
        genotypes: People of one file, in memory.

    Returns:
        The people, unchanged if the file is complete; and who has too few strangers beside them.
    """
    autosomal = np.flatnonzero(genotypes.variants["contig"].isin(AUTOSOMES))
    calls, people = np.asarray(genotypes.calls), len(genotypes.samples)
    some = calls[autosomal[:: len(autosomal) // _SAMPLED_SNPS + 1]]
    floors = (0, 0) if genotypes.merged else _floors(some)
    if not any(floors):
        return genotypes, np.zeros(people, np.bool_)
    bits = pack(some)
    strangers = count_sharing(bits, bits).king < _UNRELATED
    dropped = np.zeros(calls.shape, np.bool_)
    for snps in spans(len(calls), _SAMPLED_SNPS):
        own = calls[snps]
        for copies, floor in zip((own, 2 - own), floors, strict=True):
            dropped[snps] |= (copies * (own >= 0)).astype(np.float32) @ strangers < floor
    likelihoods = genotypes.likelihoods
    if likelihoods is not None:
        likelihoods = np.where(dropped[:, :, None], np.uint8(0), np.asarray(likelihoods))
    calls = np.where(dropped, np.int8(ABSENT), calls)
    alone = strangers.sum(axis=1) < _FEWEST_STRANGERS
    return replace(genotypes, calls=calls, likelihoods=likelihoods), alone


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
    return max(minor, min(_floor(alternate), 1)), minor


def _floor(copies: Integers) -> int:
    """The count below which sites are lacking; 0 if there is none."""
    sites = np.bincount(copies)
    first = np.argmax(sites >= max(_FEWEST_AT_FLOOR, _LEAST_SHARE_AT_FLOOR * len(copies)))
    return int(first) if sites[:first].sum() < _MOST_BELOW * sites[first] else 0
