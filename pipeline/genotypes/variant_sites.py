"""Files that list only the sites at which one of their people has the alternate allele.

Joint calling writes such a VCF, and so does `plink --mac 1`. A person then keeps every site where
they alone have the allele, and loses those where nobody has it, so they seem to carry too many rare
alleles. The sites that someone unrelated put in the file are free of that bias.
"""

from dataclasses import replace

import numpy as np

from pipeline.arrays import Calls, Flags
from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, Genotypes
from pipeline.genotypes.packed import pack
from pipeline.relatedness.sharing import count_sharing

FEW_PEOPLE = (
    "the file lists only the sites at which one of its few people has a non-reference call, and "
    "absent sites cannot be taken as homozygous reference; call genotypes at all of the "
    "panel's sites"
)

_SAMPLED_SNPS = 50_000
# Complete files of real people have more sites with no carrier than with one.
# Callers leave a few, where they rejected a candidate or a filter took the only call.
_MOST_EMPTY_PER_PRIVATE = 0.2
# With fewer private sites than this, in number or as a share, nothing is shown and little is moved.
_FEWEST_PRIVATE, _LEAST_PRIVATE_SHARE = 100, 0.003
# People are unrelated under this KING kinship, which absent sites do not change.
_UNRELATED = 0.06
# With fewer unrelated people than this, so many sites are left out that strangers look related.
_FEWEST_STRANGERS = 6


def without_own_sites(genotypes: Genotypes) -> tuple[Genotypes, Flags]:
    """If a file has variant sites only, leave each person those that a stranger to them carries.

    Args:
        genotypes: People of one file, in memory.

    Returns:
        The people, unchanged if the file is complete; and who has too few strangers beside them.
    """
    autosomal = np.flatnonzero(genotypes.variants["contig"].isin(AUTOSOMES))
    calls, people = np.asarray(genotypes.calls), len(genotypes.samples)
    some = calls[autosomal[:: len(autosomal) // _SAMPLED_SNPS + 1]]
    if genotypes.merged or people < 2 or not _has_only_variant_sites(some):
        return genotypes, np.zeros(people, np.bool_)
    bits = pack(some)
    strangers = count_sharing(bits, bits).king < _UNRELATED
    carries = calls > 0
    dropped = np.column_stack([~(carries & others).any(axis=1) for others in strangers])
    likelihoods = genotypes.likelihoods
    if likelihoods is not None:
        likelihoods = np.where(dropped[:, :, None], np.uint8(0), np.asarray(likelihoods))
    calls = np.where(dropped, np.int8(ABSENT), calls)
    alone = strangers.sum(axis=1) < _FEWEST_STRANGERS
    return replace(genotypes, calls=calls, likelihoods=likelihoods), alone


def _has_only_variant_sites(calls: Calls) -> bool:
    """Whether sites with no carrier are lacking, among those at which everyone is called."""
    carriers = np.count_nonzero(calls[(calls >= 0).all(axis=1)], axis=1)
    empty, private = np.bincount(carriers, minlength=2)[:2]
    enough = private >= max(_FEWEST_PRIVATE, _LEAST_PRIVATE_SHARE * len(carriers))
    return bool(enough and empty < _MOST_EMPTY_PER_PRIVATE * private)
