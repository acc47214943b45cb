"""What a file's name says: its set, its plate or person, and whether it is data at all."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipeline.tables import SPREADSHEET_ENDINGS

SETS = {
    ".bed": (".bed", ".bim", ".fam"),
    ".pgen": (".pgen", ".pvar", ".psam"),
    ".ped": (".ped", ".map"),
    ".tped": (".tped", ".tfam"),
    ".lgen": (".lgen", ".map", ".fam"),
    ".geno": (".geno", ".snp", ".ind"),
}
"""The endings of each set of files, by that of its calls. A shared prefix means the first."""

STAND_INS = {".bim": ".pvar", ".pvar": ".bim", ".fam": ".psam", ".psam": ".fam"}
"""PLINK 2 takes either kind of table with either kind of calls."""

COMPRESSED = (".gz", ".bgz", ".zip", ".bz2", ".xz", ".zst", ".tgz")
TEXT = (".txt", ".csv", ".tsv")
SINGLE = (".vcf", ".gvcf", ".bcf", ".beagle")
UNSUPPORTED = (".7z", ".rar", ".bgen", ".numbers")
"""These may well hold genotypes, so they are refused and not passed over."""

SYNONYMS = dict.fromkeys((".eigenstratgeno", ".packedancestrymapgeno", ".tgeno"), ".geno")
_SET_OF = {ending: main for main, endings in reversed(SETS.items()) for ending in endings}
_ENDINGS = {*COMPRESSED, *TEXT, *SINGLE, *_SET_OF, *SYNONYMS, *SPREADSHEET_ENDINGS}
_ENDINGS |= {".tar", ".zarr", ".vcz"}
_ZARR_MARKS = (".zgroup", "zarr.json")

_CLUTTER = re.compile(
    r"(?i)^[.~]|^(read_?me|licen[cs]e)\b|^(thumbs\.db|desktop\.ini|__MACOSX)$"
    r"|\.(pdf|html?|md|log|tbi|csi|md5|docx?|ya?ml)$"
)
# The working names of browsers, WinSCP, rclone, aria2, lftp, Aspera, gsutil, Hadoop and torrents;
# then of rsync, of the AWS command line, and of iCloud's placeholders.
_UNFINISHED = re.compile(
    r"(?i:(?!~|\.[0-9a-f]{32}\.)\.?(.+?)_?\.(?:part|partial|filepart|(?:cr|op)?download|tmp|incomplete"
    r"|aria2|lftp-pget-status|aspx|aspera-ckpt|gstmp|_copying_|!ut|!qb))"
    r"|\.([^_].*\.\w{2,4})\.[A-Za-z0-9]{6}|(.+\.[a-z]{2,4})\.(?=\d*[a-fA-F])[0-9a-fA-F]{8}"
    r"|\.(.+)\.icloud"
)
# What imputation servers, Axiom's software, GenomeStudio and ANGSD write beside their genotypes.
_COMPANION = re.compile(
    r"(?i)empiricalDose|\.(info|mafs|pos|counts|hapDose|m3vcf)(\.vcf|\.txt)?(\.gz)?$"
    r"|^(statistics|(snps|chunks)-excluded|typed-only|qc_?report|job)\.txt"
    r"|\.(confidences|summary|snp-posteriors\S*|performance)\.txt|^AxiomGT1\.(?!calls)\w+\.txt"
    r"|(LocusSummary|LocusXDNA|DNAReport)\.csv"
)
_VENDOR_NAME = re.compile(
    r"(?i)(ancestry|myheritage|23andme|genome|autosomal|genotypes?|results?|raw|dna|data|[ _-])+"
)


def source_name(source: Path) -> str:
    """A source's name less the endings of formats and compression. Other dots stay.

    >>> source_name(Path("inbox/P1.v2.vcf.gz")), source_name(Path("J.Doe.txt.zip"))
    ('P1.v2', 'J.Doe')
    """
    while source.suffix.lower() in _ENDINGS:
        source = source.with_suffix("")
    return source.name


def person_names(source: Path, files: Sequence[Path]) -> dict[Path, str]:
    """The ID that each of a source's files gives to its one person: as a rule, its `source_name`.

    A file alone in a sub-folder takes the folder's name, if its own is a vendor's or is repeated.

    >>> list(person_names(Path("kits"), [Path("kits/Ann/AncestryDNA.txt")]).values())
    ['Ann']
    """
    names = {path: source_name(path) for path in files}
    uses, neighbours = Counter(names.values()), Counter(path.parent for path in files)
    for path, name in names.items():
        alone = neighbours[path.parent] == 1 and path.parent not in (source, *source.parents)
        if alone and (uses[name] > 1 or _VENDOR_NAME.fullmatch(name)):
            names[path] = path.parent.name
    return names


def split_ending(path: Path) -> tuple[Path, str]:
    """The prefix, and the format's ending in lower case, less any ending of compression."""
    if path.suffix.lower() in COMPRESSED:
        path = path.with_suffix("")
    ending = path.suffix.lower()
    return path.with_suffix("") if ending else path, SYNONYMS.get(ending, ending)


def set_of(path: Path) -> str | None:
    """The key in `SETS` of the first set that this file could be a member of."""
    return _SET_OF.get(split_ending(path)[1])


def is_zarr(path: Path) -> bool:
    """Whether this is the folder of a Zarr group."""
    return path.is_dir() and any((path / mark).exists() for mark in _ZARR_MARKS)


def finished_name(copy: Path) -> Path | None:
    """The path that an unfinished copy will have, or None for any other file.

    >>> [str(finished_name(Path(name))) for name in ("P1.bed.part", ".P1.bed.Xy3aB9", "P1.bed")]
    ['P1.bed', 'P1.bed', 'None']
    """
    found = _UNFINISHED.fullmatch(copy.name)
    return copy.parent / next(filter(None, found.groups())) if found else None


def is_clutter(name: str) -> bool:
    """Whether the name is that of a hidden file, an unfinished copy, an index or a document."""
    return bool(_CLUTTER.search(name) or _UNFINISHED.fullmatch(name))


def is_companion(name: str) -> bool:
    """Whether the name is that of a file that comes with genotypes, and may look like them."""
    return bool(_COMPANION.search(name))


def natural_order(path: Path) -> tuple[list[str | int], Path]:
    """A sorting key under which chr2 comes before chr10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path
