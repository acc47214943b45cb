"""What a file's name says: the set it belongs to, and the name of its plate or person."""

import re
from pathlib import Path

SETS = {
    ".bed": (".bed", ".bim", ".fam"),
    ".pgen": (".pgen", ".pvar", ".psam"),
    ".ped": (".ped", ".map"),
    ".geno": (".geno", ".snp", ".ind"),
}
"""The endings of each set of files, by that of its calls. A shared prefix means the first."""

COMPRESSED = (".gz", ".bgz", ".zip", ".bz2", ".xz", ".zst")
TEXT = (".txt", ".csv", ".tsv")
SINGLE = (".vcf", ".gvcf", ".bcf")

SYNONYMS = dict.fromkeys((".eigenstratgeno", ".packedancestrymapgeno", ".tgeno"), ".geno")
_SET_OF = {ending: main for main, endings in SETS.items() for ending in endings}
_ENDINGS = {*COMPRESSED, *TEXT, *SINGLE, *_SET_OF, *SYNONYMS, ".zarr", ".vcz"}
_CLUTTER = re.compile(
    r"^[.~]|^(read_?me|licen[cs]e)\b|^(thumbs\.db|desktop\.ini)$"
    r"|\.(part|partial|filepart|crdownload|tmp|pdf|html?|md|log|tbi|csi|md5|xlsx?|docx?|ya?ml)$",
    re.IGNORECASE,
)
# The names that browsers, FTP clients and rsync give a file until all of it has arrived.
_UNFINISHED = re.compile(
    r"(?i)(.+)\.(?:part|partial|filepart|crdownload|download|tmp)|\.(?!_)(.+\..+)\.[a-z0-9]{6}"
)


def source_name(source: Path) -> str:
    """A source's name less the endings of formats and compression. Other dots stay.

    >>> source_name(Path("inbox/P1.v2.vcf.gz")), source_name(Path("J.Doe.txt.zip"))
    ('P1.v2', 'J.Doe')
    """
    while source.suffix.lower() in _ENDINGS:
        source = source.with_suffix("")
    return source.name


def split_ending(path: Path) -> tuple[Path, str]:
    """The prefix, and the format's ending in lower case, less any ending of compression."""
    if path.suffix.lower() in COMPRESSED:
        path = path.with_suffix("")
    ending = path.suffix.lower()
    return path.with_suffix("") if ending else path, SYNONYMS.get(ending, ending)


def set_of(path: Path) -> str | None:
    """The key in `SETS` of the set that this file would be a member of."""
    return _SET_OF.get(split_ending(path)[1])


def is_clutter(name: str) -> bool:
    """Whether the name is that of a hidden file, an unfinished copy, an index or a document."""
    return bool(_CLUTTER.search(name))


def finished_name(copy: Path) -> Path | None:
    """The path that an unfinished copy will have, or None for any other file.

    >>> [str(finished_name(Path(name))) for name in ("P1.bed.part", ".P1.bed.Xy3aB9", "P1.bed")]
    ['P1.bed', 'P1.bed', 'None']
    """
    match = _UNFINISHED.fullmatch(copy.name)
    return copy.parent / (match[1] or match[2]) if match else None


def natural_order(path: Path) -> tuple[list[str | int], Path]:
    """A sorting key under which chr2 comes before chr10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path
