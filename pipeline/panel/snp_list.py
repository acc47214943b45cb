"""A lab's own array, as a restriction on the panel's SNPs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pipeline.arrays import Flags
from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.detect import GENOTYPE_KINDS, detect
from pipeline.genotypes.formats.names import set_of, split_ending
from pipeline.genotypes.matching import NOWHERE, snp_names, snp_places
from pipeline.genotypes.read import read_genotypes
from pipeline.tables import MAX_BYTES


def listed_snps(path: Path, variants: pd.DataFrame) -> Flags:
    """Which `variants` are on the array.

    `path` is any genotypes from that array, which match as a plate would. Or it is text in which
    SNPs are named, by ID or as `1:69761`, such as a plain list or a .bim file on its own.
    """
    calls_ending = set_of(path)
    in_set = calls_ending and Path(f"{split_ending(path)[0]}{calls_ending}").exists()
    if in_set or detect(path) in GENOTYPE_KINDS:
        return _alignable(read_genotypes(path).variants, variants)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a list may have at most {MAX_BYTES >> 20} MiB; keep only names")
    words = set(re.findall(r"[^\s,;\"]+", path.read_text(encoding="utf-8-sig", errors="replace")))
    listed = pd.DataFrame({"id": list(words), "contig": "0"}, dtype=str).assign(position=0)
    named = pc.is_in(snp_names(variants), snp_names(listed), skip_nulls=True)
    places = snp_places(listed)
    return np.asarray(np.asarray(named) | np.isin(snp_places(variants), places[places != NOWHERE]))


def _alignable(probes: pd.DataFrame, variants: pd.DataFrame) -> Flags:
    # People with each possible call: one of them shows any SNP that alignment can use.
    calls = np.tile(np.arange(3, dtype=np.int8), (len(probes), 1))
    people = pd.DataFrame({"sample_id": list("012"), "sex": ""})
    return np.asarray(align(Genotypes(probes, people, calls), variants).calls.max(axis=1) >= 0)
