"""A lab's own array, as a restriction on the panel's SNPs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pipeline.arrays import Flags
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.matching import snp_names
from pipeline.genotypes.read import read_genotypes

_LIST_ENDINGS = ("", ".txt", ".snplist")


def listed_snps(path: Path, variants: pd.DataFrame) -> Flags:
    """Which `variants` are on the array.

    `path` is a text file with a SNP's name on each line, or any genotypes from that array. Those
    match as a plate would, so by position too.
    """
    if path.suffix.lower() in _LIST_ENDINGS:
        names = path.read_text(encoding="utf-8-sig", errors="replace").split()
        listed = snp_names(pd.DataFrame({"id": names}, dtype=str))
        return np.asarray(pc.is_in(snp_names(variants), listed, skip_nulls=True))
    probes = read_genotypes(path).variants
    # People with each possible call: one of them shows any SNP that alignment can use.
    calls = np.tile(np.arange(3, dtype=np.int8), (len(probes), 1))
    people = pd.DataFrame({"sample_id": list("012"), "sex": ""})
    return np.asarray(align(Genotypes(probes, people, calls), variants).calls.max(axis=1) >= 0)
