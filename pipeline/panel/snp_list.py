"""The lists under `snps` and `exclude_snps` of panel.yaml, and the SNPs that they leave."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pipeline.arrays import Flags
from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.detect import holds_genotypes
from pipeline.genotypes.formats.names import set_of, split_ending
from pipeline.genotypes.formats.sets import BIM, read_variants
from pipeline.genotypes.matching import NOWHERE, Letters, find_candidates, snp_names, snp_places
from pipeline.genotypes.read import read_genotypes
from pipeline.panel.record import Removal, RemovalLog
from pipeline.tables import MAX_BYTES

if TYPE_CHECKING:
    from pipeline.panel.inputs import Inputs


@dataclass(frozen=True)
class SnpList:
    """An array's SNPs.

    Attributes:
        probes: With the columns of `Genotypes.variants`. A plain list gives only `id`.
        has_calls: They come from genotypes, so only those that a plate would match count.
    """

    path: Path
    probes: pd.DataFrame
    has_calls: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read genotypes from the array, a .bim on its own, or text with IDs or `1:69761`."""
        calls_ending, (prefix, ending) = set_of(path), split_ending(path)
        in_set = calls_ending and Path(f"{prefix}{calls_ending}").exists()
        if in_set or (not calls_ending and holds_genotypes(path)):
            return cls(path, read_genotypes(path).variants, has_calls=True)
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path}: a list may have at most {MAX_BYTES >> 20} MiB; keep only names"
            )
        if ending == ".bim":
            return cls(path, read_variants(path, BIM))
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        words = sorted(set(re.findall(r"[^\s,;\"]+", text)))
        return cls(path, pd.DataFrame({"id": words, "contig": "0"}, dtype=str).assign(position=0))

    def holds(self, variants: pd.DataFrame) -> Flags:
        """Flag the `variants` that are on the list, by name or, on one build, by position."""
        probes = self.probes
        if self.has_calls:
            # Three dummy samples, one of each genotype: a SNP that aligns has a call in one.
            calls = np.tile(np.arange(3, dtype=np.int8), (len(probes), 1))
            people = pd.DataFrame({"sample_id": list("012"), "sex": ""})
            aligned = align(Genotypes(probes, people, calls), variants)
            return np.asarray(aligned.calls.max(axis=1) >= 0)
        named = np.asarray(pc.is_in(snp_names(variants), snp_names(probes), skip_nulls=True))
        if "ref" not in probes:
            places = snp_places(probes)
            return np.asarray(named | np.isin(snp_places(variants), places[places != NOWHERE]))
        found, contigs = find_candidates(probes, Letters.of(probes), variants, Letters.of(variants))
        rows = found.resolve(len(probes), len(variants), contigs)
        return np.asarray(named | np.isin(np.arange(len(variants)), rows))


def wanted_snps(
    usable: pd.DataFrame,
    total: int,
    source: Path,
    inputs: "Inputs",
    removals: RemovalLog,
    min_snps: int,
) -> pd.DataFrame:
    """Return the rows of `usable` that the lists leave, and log what was removed.

    Args:
        usable, total: The `usable_variants` of the file `source`, and how many variants it has.

    Raises:
        InputError: None is usable, `snps` leaves fewer than `min_snps`, or `exclude_snps` none.
    """
    if usable.empty:
        raise InputError(
            f"{source}: has no autosomal SNP with two known alleles; check that it "
            "gives chromosomes and allele letters, or name its manifest"
        )
    rule = "Not autosomal, without two known alleles, or a repeated probe."
    removals.remove_snps("Usable SNPs", Removal.UNUSABLE, rule, total - len(usable))
    if inputs.snps:
        listed = inputs.snps.holds(usable)
        require_shared(int(listed.sum()), min(min_snps, len(usable)), source, inputs.snps.path)
        removals.remove_snps(
            "SNP list", Removal.NOT_LISTED, "Not in the list.", int((~listed).sum())
        )
        usable = usable[listed]
    if excluded := inputs.exclude_snps:
        listed = excluded.holds(usable)
        if listed.all():
            raise InputError(f"{excluded.path}: excludes every SNP; list only the poor ones")
        removals.remove_snps(
            "Excluded SNPs", Removal.EXCLUDED, "In exclude_snps.", int(listed.sum())
        )
        usable = usable[~listed]
    return usable


def require_shared(shared: int, min_snps: int, source: Path, other: object) -> None:
    """Raise an InputError if `source` has too few SNPs in common with `other` for a panel."""
    if shared < min_snps:
        raise InputError(
            f"{source}: shares {shared:,} usable SNPs with {other}, and a panel needs "
            f"{min_snps:,}; give both rsIDs or the same genome build, or leave one out"
        )
