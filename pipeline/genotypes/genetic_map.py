"""Genetic maps: centimorgans for positions, and telling which genome build positions are on.

The shipped maps are those of the International HapMap Consortium (2007), thinned; see
`maps/README.md`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers
from pipeline.errors import InputError, require_file
from pipeline.genotypes.dataset import AUTOSOMES, CONTIGS
from pipeline.genotypes.normalise import contig_name, contig_numbers
from pipeline.spelling import bare

type Build = Literal["GRCh37", "GRCh38"]

BUILDS: tuple[Build, ...] = get_args(Build.__value__)
MAPPED_CONTIGS = (*AUTOSOMES, "X")
MAPS_FOLDER = Path(__file__).parent / "maps"
STORED_STEPS_PER_CM = 10_000

LANDMARK_SPACING = 16
"""A build's landmarks are the HapMap SNPs whose position on it is a multiple of this."""

# On a map's own build, 25% to 95% of the SNPs of the arrays tried were HapMap's. On the other
# build up to 1.2% were, where the two share coordinates, and on NCBI36 under 0.2%. A build needs
# this share and number of landmarks, and this many times those of the other build.
_LEAST_LANDMARK_SHARE = 0.01
_LEAST_LANDMARKS = 5
_LANDMARK_LEAD = 4

# The builds differ by a few megabases at most, so rates over this length suit any of them.
_BROAD_SCALE = 5_000_000
# The genome's mean rate, used beyond the ends of a map.
_CM_PER_BASE = 1.2e-6

# Row numbers given as positions are closer together than even sequenced common SNPs. Multiples of
# row numbers are evenly spaced, and cover less of a chromosome than half of the shortest.
_LEAST_REAL_GAP = 20
_LEAST_EVEN_SPAN = 15_000_000

_MAX_MAP_BYTES = 2**30
# The longest chromosome has under 400 cM in any human map, and the shortest over 40.
_CM_PER_MEGABASE_RANGE = (0.1, 10.0)
_COLUMN_NAMES = {
    "contig": ("chr", "chrom", "chromosome", "contig"),
    "position": ("pos", "position", "positionbp", "bp", "pposition", "physicalposition"),
    "cm": ("cm", "mapcm", "geneticmapcm", "geneticmap", "gposition", "positioncm", "centimorgans"),
}
_CONTIG_IN_NAME = re.compile(r"chr_?([0-9]{1,2}|X)(?![0-9a-z]|_par)", re.IGNORECASE)


@dataclass(frozen=True)
class GeneticMap:
    """Genetic positions along chromosomes, linear between knots.

    Attributes:
        name: What to call it in a record.
        knots: For each contig, ascending base positions and their centimorgans.
    """

    name: str
    knots: Mapping[str, tuple[Integers, Floats]]

    def at(self, contig: str, positions: Integers) -> Floats:
        """Centimorgans at positions on a mapped contig. Past its ends the mean rate applies."""
        bases, cm = self.knots[contig]
        beyond = positions - np.clip(positions, bases[0], bases[-1])
        return np.asarray(np.interp(positions, bases, cm) + beyond * _CM_PER_BASE)

    def centimorgans(self, variants: pd.DataFrame) -> Floats:
        """Each variant's genetic position; NaN if it has no position or its contig no map.

        Only differences within a contig mean anything: values before the first knot are negative.
        """
        cm = np.full(len(variants), np.nan)
        for contig, rows, positions in _placed(variants):
            if contig in self.knots:
                cm[rows] = self.at(contig, positions)
        return cm


@cache
def shipped_map(build: Build | None) -> GeneticMap:
    """The HapMap map on a build. For an unknown build, its rates over 5 Mb, which suit any."""
    if build is None:
        fine = shipped_map("GRCh37")
        grids = {
            contig: np.linspace(bases[0], bases[-1], bases[-1] // _BROAD_SCALE).astype(np.int64)
            for contig, (bases, _) in fine.knots.items()
        }
        knots = {contig: (grid, fine.at(contig, grid)) for contig, grid in grids.items()}
        return GeneticMap("HapMap II, averaged over 5 Mb", knots)
    bases, steps = _stored(build, "positions"), _stored(build, "centimorgans")
    exact = {contig: (bases[contig], steps[contig] / STORED_STEPS_PER_CM) for contig in bases}
    return GeneticMap(f"HapMap II on {build}", exact)


def centimorgans(variants: pd.DataFrame) -> Floats | None:
    """The variants' genetic positions by the shipped map of their build; None for placeholders."""
    if has_placeholder_positions(variants):
        return None
    return shipped_map(detect_build(variants)).centimorgans(variants)


def detect_build(variants: pd.DataFrame) -> Build | None:
    """The build on which the variants' positions are those of known SNPs.

    It needs no names or alleles, and about 500 SNPs of an array. None means another build, such
    as NCBI36, a mixture of builds, made-up positions or too few SNPs.
    """
    positions = variants["position"].to_numpy(np.int64)
    multiples = variants[["contig", "position"]].iloc[positions % LANDMARK_SPACING == 0]
    tested, found = 0, dict.fromkeys(BUILDS, 0)
    for contig, _, at in _placed(multiples):
        if contig in MAPPED_CONTIGS:
            ours = np.sort(at) // LANDMARK_SPACING
            ours = ours[np.diff(ours, prepend=0) > 0]
            tested += len(ours)
            for build in BUILDS:
                known = _stored(build, "landmarks")[contig]
                nearest = known.take(np.searchsorted(known, ours), mode="clip")
                found[build] += int(np.count_nonzero(nearest == ours))
    other, best = sorted(BUILDS, key=found.__getitem__)
    needed = max(_LEAST_LANDMARKS, _LEAST_LANDMARK_SHARE * tested, _LANDMARK_LEAD * found[other])
    return best if found[best] >= needed else None


def has_placeholder_positions(variants: pd.DataFrame) -> bool:
    """Whether the variants' positions are mostly absent, or are row numbers or their multiples."""
    chromosomes = [np.sort(at) for contig, _, at in _placed(variants) if contig in AUTOSOMES]
    unplaced = ((variants["position"] <= 0) | (variants["contig"] == "0")).sum()
    gaps = np.concatenate([np.zeros(0), *map(np.diff, chromosomes)])
    if len(gaps) <= unplaced:
        return True
    typical = np.median(gaps)
    span = np.median([at[-1] - at[0] for at in chromosomes])
    even = np.mean(gaps % max(typical, 1) == 0) > 0.5
    return bool(typical < _LEAST_REAL_GAP or (even and span < _LEAST_EVEN_SPAN))


def read_map(paths: Sequence[Path]) -> GeneticMap:
    """Read a genetic map from text files, which may be compressed.

    Columns are separated by white space or commas. A file without a header is PLINK's and
    Beagle's: chromosome, name, centimorgans, position. A header may be that of HapMap, Eagle,
    SHAPEIT or IMPUTE. A file with no chromosome column needs one in its name, such as `chr7`.

    Raises:
        InputError: A file is not a map, or its centimorgans fall or are in other units.
    """
    table = pd.concat([_map_rows(path) for path in paths]).sort_values(["position", "cm"])
    knots = {}
    for contig, rows in table[table["contig"].isin(MAPPED_CONTIGS)].groupby("contig"):
        bases, cm = rows["position"].to_numpy(np.int64), rows["cm"].to_numpy(float)
        place = f"{rows['path'].iloc[0]}: chromosome {contig}"
        if (falls := np.diff(cm) < 0).any():
            raise InputError(
                f"{place}: the centimorgans fall at position {bases[falls.argmax() + 1]}; "
                "give one map, with cumulative centimorgans"
            )
        rate = (cm[-1] - cm[0]) / max(bases[-1] - bases[0], 1) * 1e6
        if not _CM_PER_MEGABASE_RANGE[0] <= rate <= _CM_PER_MEGABASE_RANGE[1]:
            raise InputError(
                f"{place} has {rate:.2g} cM a megabase, where people have about 1; "
                "give positions in bases and distances in centimorgans"
            )
        knots[str(contig)] = bases, cm
    if not knots:
        raise InputError(f"{paths[0]}: the map has no position on chromosomes 1 to 22 or X")
    more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return GeneticMap(paths[0].name + more, knots)


def _map_rows(path: Path) -> pd.DataFrame:
    """One file's `contig`, `position` and `cm`, with its `path`."""
    if require_file(path).stat().st_size > _MAX_MAP_BYTES:
        raise InputError(f"{path}: a map may have at most {_MAX_MAP_BYTES >> 30} GiB; thin it")
    try:
        first = pd.read_csv(path, sep="\0", header=None, nrows=1, dtype=str).iloc[0, 0]
        separator = "," if "," in first else "\t" if "\t" in first.strip() else r"\s+"
        cells = pd.read_csv(path, sep=separator, header=None, dtype=str).dropna(how="all")
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{path}: not a genetic map ({str(error).strip()})") from error
    header = [bare(str(cell)) for cell in cells.iloc[0]]
    columns = {
        ours: header.index(name)
        for ours, names in _COLUMN_NAMES.items()
        for name in names
        if name in header
    }
    if {"position", "cm"} <= set(columns):
        cells = cells.iloc[1:]
    elif len(header) == 4 and header[3].isdigit():
        columns = {"contig": 0, "cm": 2, "position": 3}
    else:
        raise InputError(f"{path}: not a genetic map; name its columns chr, pos and cM")
    rows = pd.DataFrame(
        {name: pd.to_numeric(cells[columns[name]], errors="coerce") for name in ("position", "cm")}
    )
    if not (numeric := np.isfinite(rows).all(axis=1)).all():
        line = " ".join(cells.loc[numeric.idxmin()].dropna())
        raise InputError(f"{path}: the row {line!r} lacks a position or centimorgans; correct it")
    if "contig" in columns:
        contigs = cells[columns["contig"]].fillna("")
        rows["contig"] = contigs.map({name: contig_name(name) for name in contigs.unique()})
    elif named := _CONTIG_IN_NAME.search(path.name):
        rows["contig"] = contig_name(named[1])
    else:
        raise InputError(f"{path}: names no chromosome; add a column chr, or chr7 to its name")
    return rows[rows["position"] > 0].assign(path=str(path))


def _placed(variants: pd.DataFrame) -> Iterator[tuple[str, Integers, Integers]]:
    """Each contig, with the rows of its variants that have a position, and those positions."""
    positions = variants["position"].to_numpy(np.int64)
    numbers = np.where(positions > 0, contig_numbers(variants["contig"]), np.int8(len(CONTIGS)))
    order = np.argsort(numbers, kind="stable")
    starts = np.searchsorted(numbers[order], np.arange(1, len(CONTIGS) + 1, dtype=np.int8))
    for contig, rows in zip(CONTIGS, np.split(order, starts), strict=False):
        if len(rows):
            yield contig, rows, positions[rows]


@cache
def _stored(build: Build, name: str) -> dict[str, Integers]:
    """One of a shipped map's arrays, by contig. They are stored as differences."""
    with np.load(MAPS_FOLDER / f"{build}.npz") as arrays:
        values, starts = np.cumsum(arrays[name], dtype=np.int64), arrays[f"{name}_counts"].cumsum()
    return dict(zip(MAPPED_CONTIGS, np.split(values, starts[:-1]), strict=True))
