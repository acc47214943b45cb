"""Any genotype source in, one dataset out."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from pathlib import Path
from typing import Self

import pandas as pd

from pipeline.errors import InputError, PipelineError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import further_sheets, in_memory, unpacked
from pipeline.genotypes.formats.detect import FORMATS, Other, detect
from pipeline.genotypes.formats.download import DOWNLOAD
from pipeline.genotypes.formats.manifest import apply_manifest, read_manifest
from pipeline.genotypes.formats.names import person_names, set_of
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.sets import FAM, IND, read_samples
from pipeline.genotypes.formats.vcf import VCF
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.sources import count_strays, pieces
from pipeline.genotypes.stack import stack
from pipeline.genotypes.strings import joined

type _Read = tuple[Path, Genotypes]

# Files of one person share a SNP or two at a border. Past this share they are the same stretch.
_MOST_SHARED = 0.1
# To pass on and merge a group's table of SNPs costs as much as to read three downloads, and 30 MB.
_DOWNLOADS_IN_GROUP = 24
_MOST_GROUPS = 16
_STRAYS = "files or empty folders in which no genotypes were found"


def read_genotypes(
    source: Path,
    manifest: Path | None = None,
    *,
    sites: pd.DataFrame | None = None,
    hashcheck: bool = True,
    only: Collection[Path] | None = None,
) -> Genotypes:
    """Read genotypes in any format.

    Consecutive files of the same people are stacked, and files of different people are merged.

    Args:
        source: A file, a set of files by its prefix or any member, a glob or a folder.
        manifest: The array's manifest or annotation CSV, for a file that lacks letters or places.
        sites: The only variants that are needed, such as a panel's. A VCF's other records are
            skipped unparsed. Other formats are read whole.
        hashcheck: Whether a packed EIGENSTRAT set's IDs must be those that it was written with.
        only: Which of the source's files to read, such as the new kits in a folder.

    Returns:
        The dataset. Its calls stay on disk where the format allows.

    Raises:
        UsageError: As for `source_files`.
        InputError: A file is damaged, unrecognised or past a limit, or a sample is there twice.

    Example:
        plate = read_genotypes(Path("delivery/chr*.vcf.gz"))
        first_row = plate.calls[:1, :]
    """
    found = pieces(source)
    options = Options(read_manifest(manifest) if manifest else None, sites, hashcheck)
    return _with_strays(source, found, _read_pieces(source, found, options, only))


@dataclass(frozen=True)
class Downloads:
    """A source of many downloads, in `groups` that can be read side by side."""

    source: Path
    found: list[Piece]
    groups: list[list[Path]]

    @classmethod
    def of(cls, source: Path, only: Collection[Path] | None = None) -> Self | None:
        """None for few downloads, or any other source. Arguments are as for `read_genotypes`."""
        found = pieces(source)
        names = person_names(source, [piece[0] for piece in found])
        paths = [path for path in names if only is None or path in only]
        if len(paths) <= _DOWNLOADS_IN_GROUP or len(set(names.values())) < len(names):
            return None
        size = max(_DOWNLOADS_IN_GROUP, -(-len(paths) // _MOST_GROUPS))
        groups = list(map(list, batched(paths, size)))
        return cls(source, found, groups) if all(detect(p) is DOWNLOAD for p in paths) else None

    def read(self, group: list[Path]) -> Genotypes:
        """The people of one group."""
        return _read_pieces(self.source, self.found, Options(), group)

    def merge(self, groups: Sequence[Genotypes]) -> Genotypes:
        """Everyone, from what `read` gave for each group."""
        skipped = sum((Counter(group.skipped) for group in groups), Counter[str]())
        merged = replace(_merge(self.source, iter(groups)), skipped=dict(skipped))
        return _with_strays(self.source, self.found, merged)


def listed_samples(source: Path) -> pd.DataFrame | None:
    """`Genotypes.samples`, if the source is one set that lists them in a file of their own."""
    (calls, *tables), *others = pieces(source)
    columns = {".bed": FAM, ".pgen": FAM, ".geno": IND}.get(set_of(calls) or "")
    return read_samples(tables[-1], columns) if columns and tables and not others else None


def _read_pieces(
    source: Path, found: Sequence[Piece], options: Options, only: Collection[Path] | None = None
) -> Genotypes:
    formats = {piece: _format(piece[0]) for piece in found if only is None or piece[0] in only}
    names = person_names(source, [piece[0] for piece in found])
    # A VCF among downloads is named like them, whichever of them are read.
    among_kits = DOWNLOAD in formats.values() or only is not None
    skipped = Counter[str]()

    def files(named_by_file: bool) -> Iterator[_Read]:
        readers = {
            known: known.read([piece for piece in formats if formats[piece] is known], options)
            for known in dict.fromkeys(formats.values())
        }
        skipped.clear()
        for piece, known in formats.items():
            path, genotypes = piece[0], next(readers[known])
            skipped.update(genotypes.skipped)
            if sheets := further_sheets(path):
                skipped["sheets after a workbook's first"] += sheets
            if options.manifest and not (known.takes_manifest or genotypes.from_downloads):
                genotypes = apply_manifest(path, genotypes, options.manifest)
            if len(genotypes.samples) == 1 and (named_by_file or genotypes.from_downloads):
                # Vendors call everyone the same.
                samples = genotypes.samples.assign(sample_id=names[path])
                genotypes = replace(genotypes, samples=samples, from_downloads=True)
            yield path, genotypes
        for reader in readers.values():
            next(reader, None)  # It now checks that the delivery is whole.

    try:
        genotypes = _merge(source, _same_people(files(among_kits)))
    except _SampleTwiceError:
        if not source.is_dir() or set(formats.values()) != {VCF}:
            raise
        genotypes = _merge(source, _same_people(files(named_by_file=True)))
    return replace(genotypes, skipped=dict(skipped))


def _with_strays(source: Path, found: Sequence[Piece], genotypes: Genotypes) -> Genotypes:
    """Add to `skipped` what lies among downloads, and might have been someone's."""
    strays = count_strays(source, found) if genotypes.from_downloads else 0
    return replace(genotypes, skipped=dict(Counter(genotypes.skipped) + Counter({_STRAYS: strays})))


def _format(path: Path) -> Format:
    found = detect(path)
    if isinstance(found, Format):
        return found
    if found == Other.BUNDLE:
        return _BUNDLE
    if found == Other.EMPTY:
        raise InputError(f"{path}: is empty; copy it again")
    known = ", ".join(dict.fromkeys(known.name for known in FORMATS))
    raise InputError(
        f"{path}: is not a recognised genotype file; use one of {known}, with text in UTF-8"
    )


def _read_bundle(piece: Piece, options: Options) -> Genotypes:
    (path,) = piece
    with unpacked(path) as folder:
        try:
            found = pieces(folder)
            if any(detect(inner[0]) == Other.BUNDLE for inner in found):
                raise InputError(f"{folder}: holds further archives of several files; unpack it")
            return in_memory(
                path, _with_strays(folder, found, _read_pieces(folder, found, options))
            )
        except PipelineError as error:
            raise InputError(str(error).replace(str(folder), str(path))) from error


_BUNDLE = Format("an archive", one_by_one(_read_bundle), takes_manifest=True)


def _merge(source: Path, groups: Iterator[Genotypes]) -> Genotypes:
    first = next(groups)
    if (second := next(groups, None)) is None:
        return first
    from pipeline.genotypes.merge import Merger  # which loads numba

    merger = Merger(source)
    for group in chain((first, second), groups):
        merger.add(group)
    return merger.result()


def _same_people(files: Iterable[_Read]) -> Iterator[Genotypes]:
    """Stack each run of files that share people. Nobody may have the same SNPs in two files."""
    homes: dict[str, Path] = {}
    run: dict[Path, Genotypes] = {}
    for path, genotypes in files:
        ids = genotypes.samples["sample_id"].tolist()
        shared = [name for name in ids if name in homes]
        for name in shared:
            if homes[name] not in run:
                raise _SampleTwiceError.of(name, homes[name], path)
        for earlier, other in run.items() if shared else ():
            both = other.samples["sample_id"][other.samples["sample_id"].isin(shared)]
            if len(both) and _overlap(other, genotypes):
                raise _SampleTwiceError.of(both.iloc[0], earlier, path)
        if run and not shared:
            yield stack(list(run.values()))
            run = {}
        run[path] = genotypes
        check_size(path, variants=sum(len(part.variants) for part in run.values()))
        homes |= dict.fromkeys(ids, path)
    yield stack(list(run.values()))


class _SampleTwiceError(InputError):
    @classmethod
    def of(cls, name: str, first: Path, second: Path) -> Self:
        remedy = "give each its own ID, or remove one file"
        other = first.name if first.parent == second.parent else first
        return cls(f"{second}: sample {name!r} is also in {other}; {remedy}")


def _overlap(first: Genotypes, second: Genotypes) -> bool:
    """Whether two files hold the same stretch of genome."""
    if first.from_downloads or second.from_downloads:
        return True
    tables = sorted((first.variants, second.variants), key=len)
    if not set(tables[0]["contig"].unique()) & set(tables[1]["contig"].unique()):
        return False
    smaller, larger = (
        joined([table["id"], table["contig"], table["position"]], "\t").to_pandas()
        for table in tables
    )
    return bool(smaller.isin(larger).mean() > _MOST_SHARED)
