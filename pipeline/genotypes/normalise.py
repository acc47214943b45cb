"""What files call SNPs, chromosomes, alleles and people, turned into the dataset's tables."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.arrays import Integers
from pipeline.errors import InputError
from pipeline.genotypes.dataset import CONTIGS, PARENTS
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.strings import Text, as_text, map_text, string_bytes

NO_PARENT = {"", "-", ".", "?", "0", "-9", "NA", "N/A", "na", "nan", "None", "none", "null", "NULL"}
NO_PARENT |= {"n/a", "#N/A", "unknown", "Unknown"}
PARENT_ALIASES = dict.fromkeys(("pat", "father_id", "paternal_id"), "father")
PARENT_ALIASES |= dict.fromkeys(("mat", "mother_id", "maternal_id"), "mother")
"""Other headings for a table's columns of parents."""

_NO_NAME = ("", ".", "-", "--", "---", "0", "NA")
_NO_ALLELE = {"0", ".", "-", "N", "X", "<NON_REF>", "<*>"}
_CONTIG_SYNONYMS = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT", "90": "MT"}
_CONTIG_SYNONYMS |= {"PAR1": "XY", "PAR2": "XY", "PAR": "XY", "91": "XY"}
_REFSEQ = re.compile(r"NC_0000(\d\d)\.\d+")
_SEXES = {"1": "male", "M": "male", "MALE": "male", "2": "female", "F": "female"}
_SEXES |= {"FEMALE": "female"}


def contig_numbers(contigs: Text) -> Integers:
    """Each contig's place in `CONTIGS`, however it is spelled."""
    return np.asarray(map_text(contigs, lambda name: CONTIGS.index(contig_name(name)), pa.int8()))


def contig_name(text: str) -> str:
    """The dataset's name for a chromosome.

    >>> [contig_name(text) for text in ("chr1", "01", "1.0", "23", "chrM", "chrUn_gl000220")]
    ['1', '1', '1', 'X', 'MT', '0']
    """
    name = text.strip().upper().removeprefix("CHR")
    if accession := _REFSEQ.fullmatch(name):
        name = accession[1]
    name = name.removesuffix(".0").lstrip("0")
    name = _CONTIG_SYNONYMS.get(name, name)
    return name if name in CONTIGS else "0"


def allele_name(text: str) -> str:
    """An allele in capitals, or empty for the ways of saying that none was seen."""
    name = text.strip().upper()
    return "" if name in _NO_ALLELE else name


def variant_table(
    ids: Text, contigs: Text, positions: Integers, ref: Text | None = None, alt: Text | None = None
) -> pd.DataFrame:
    """`Genotypes.variants` from a file's own columns. Alleles that it does not list are empty."""
    names, text = as_text(ids), pa.large_string()
    columns = {
        "id": _without_placeholders(names),
        "contig": map_text(contigs, contig_name, text),
        "position": np.where((positions > 0) & (positions < 2**31), positions, 0).astype(np.int64),
    }
    unseen = pa.repeat(pa.scalar("", text), len(names))
    for name, alleles in ("ref", ref), ("alt", alt):
        columns[name] = unseen if alleles is None else map_text(alleles, allele_name, text)
    return pa.table(columns).to_pandas()


def _without_placeholders(names: pa.Array) -> pa.Array:
    if not (np.diff(string_bytes(names)[1]) <= max(map(len, _NO_NAME))).any():
        return names
    return pc.if_else(pc.is_in(names, pa.array(_NO_NAME, names.type)), "", names)


def site_table(parts: Sequence[pa.Table]) -> pd.DataFrame:
    """A variants table without alleles, from tables of id, contig and position."""
    table = pa.concat_tables(parts)
    return variant_table(table["id"], table["contig"], np.asarray(table["position"]))


def sample_table(
    path: Path,
    ids: Sequence[str],
    sexes: Sequence[str] | None = None,
    families: Sequence[str] | None = None,
    parents: Sequence[Sequence[str]] = (),
) -> pd.DataFrame:
    """`Genotypes.samples`. An ID that several `families` use becomes `FAMILY_ID` in each of them.

    `parents` is the column of fathers and that of mothers, in which `0` is nobody.

    Raises:
        InputError: There is nobody, or an ID is empty or repeated.
    """
    if not ids:
        raise InputError(f"{path}: holds no samples; export it again with their genotypes")
    check_size(path, samples=len(ids))
    if "" in ids:
        raise InputError(f"{path}: sample {ids.index('') + 1} has no ID; give it one")
    names = list(ids)
    if families is not None:
        uses = Counter(name for _, name in set(zip(families, ids, strict=True)))
        names = [f"{f}_{i}" if uses[i] > 1 else i for f, i in zip(families, ids, strict=True)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: sample {name!r} occurs {count} times; give each its own ID")
    sex = [_SEXES.get(text.upper(), "") for text in sexes] if sexes else [""] * len(names)
    columns = {"sample_id": names, "sex": sex}
    if any(parent not in ("", "0") for column in parents for parent in column):
        homes = families or [""] * len(ids)
        renamed = dict(zip(zip(homes, ids, strict=True), names, strict=True))
        for role, column in zip(PARENTS, parents, strict=True):
            columns[role] = [
                "" if parent in ("", "0") else renamed.get((family, parent), parent)
                for family, parent in zip(homes, column, strict=True)
            ]
    return pd.DataFrame(columns, dtype="str")


def everyone(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The samples tables of several files, one below the other."""
    samples = pd.concat(tables, ignore_index=True)
    if "from_vcf" in samples:
        samples["from_vcf"] = samples["from_vcf"].eq(True)
    return samples.fillna(dict.fromkeys(PARENTS, ""))
