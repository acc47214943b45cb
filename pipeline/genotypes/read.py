"""Any genotype source in, one dataset out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self

import pandas as pd

from pipeline.errors import InputError, PipelineError
from pipeline.genotypes.combine import Merger, stack
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import in_memory, unpacked
from pipeline.genotypes.formats.detect import Kind, detect
from pipeline.genotypes.formats.download import read_download
from pipeline.genotypes.formats.eigenstrat import read_eigenstrat
from pipeline.genotypes.formats.final_report import read_reports
from pipeline.genotypes.formats.manifest import Manifest, apply_manifest, read_manifest
from pipeline.genotypes.formats.names import set_of, source_name
from pipeline.genotypes.formats.ped import read_ped
from pipeline.genotypes.formats.plink import read_bed
from pipeline.genotypes.formats.sets import FAM, IND, read_samples
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.sources import pieces
from pipeline.genotypes.strings import joined

type _Read = tuple[Path, Genotypes]

_FORMATS = "PLINK, VCF, BCF, VCF Zarr, EIGENSTRAT, a Final Report or a raw-data download"


def read_genotypes(source: Path, manifest: Path | None = None) -> Genotypes:
    """Read a file, a set of files by its prefix or any member, a glob or a folder.

    Consecutive files of the same people are stacked, and files of different people are merged.
    Calls stay on disk where the format allows.

    Raises:
        UsageError: As for `source_files`.
        InputError: A file is damaged, unrecognised or past a limit, or a sample is there twice.
    """
    found = pieces(source)
    return _read_pieces(source, found, read_manifest(manifest) if manifest else None)


def listed_samples(source: Path) -> pd.DataFrame | None:
    """`Genotypes.samples`, if the source is one set that lists them in a file of their own."""
    (calls, *tables), *others = pieces(source)
    columns = {".bed": FAM, ".pgen": FAM, ".geno": IND}.get(set_of(calls) or "")
    return read_samples(tables[-1], columns) if columns and tables and not others else None


def _read_pieces(
    source: Path, found: Sequence[tuple[Path, ...]], manifest: Manifest | None
) -> Genotypes:
    kinds = {path: detect(path) for path, *others in found if not others and path.is_file()}
    reports = [piece[0] for piece in found if kinds.get(piece[0]) == Kind.REPORT]
    others = [piece for piece in found if kinds.get(piece[0]) != Kind.REPORT]

    def read(*, named_by_file: bool) -> Genotypes:
        # The reports lead the zip, so that their reader runs on to its closing checks.
        paired = zip(read_reports(reports, manifest), reports, strict=True)
        files = ((p[0], _read_piece(p, kinds.get(p[0]), manifest)) for p in others)
        named = _named_by_file(files) if named_by_file else files
        return _merge(source, _same_people(chain(((path, one) for one, path in paired), named)))

    try:
        return read(named_by_file=Kind.DOWNLOAD in kinds.values())
    except _SampleTwiceError:
        if not source.is_dir() or set(kinds.values()) != {Kind.VCF}:
            raise
    return read(named_by_file=True)


def _merge(source: Path, groups: Iterator[Genotypes]) -> Genotypes:
    first = next(groups)
    if (second := next(groups, None)) is None:
        return first
    merger = Merger(source)
    for group in chain((first, second), groups):
        merger.add(group)
    return merger.result()


def _read_piece(piece: tuple[Path, ...], kind: Kind | None, manifest: Manifest | None) -> Genotypes:
    path = piece[0]
    if kind == Kind.BUNDLE:
        return _read_bundle(path, manifest)
    if kind == Kind.DOWNLOAD:
        return read_download(path)
    genotypes = _read_file(path, kind) if len(piece) == 1 else _read_set(piece)
    return apply_manifest(path, genotypes, manifest) if manifest else genotypes


# Readers with a library of their own are imported when needed, which most plates are spared.
def _read_set(members: tuple[Path, ...]) -> Genotypes:
    match set_of(members[0]):
        case ".bed":
            return read_bed(*members)
        case ".ped":
            return read_ped(*members)
        case ".geno":
            return read_eigenstrat(*members)
    from pipeline.genotypes.formats.pgen import read_pgen

    return read_pgen(*members)


def _read_file(path: Path, kind: Kind | None) -> Genotypes:
    if kind is None:
        from pipeline.genotypes.formats.vcf_zarr import read_vcf_zarr

        return read_vcf_zarr(path)
    if kind == Kind.VCF:
        from pipeline.genotypes.formats.vcf import read_vcf

        return read_vcf(path)
    if kind == Kind.EMPTY:
        raise InputError(f"{path}: is empty; copy it again")
    raise InputError(
        f"{path}: is not a recognised genotype file; use {_FORMATS}, with text in UTF-8"
    )


def _read_bundle(path: Path, manifest: Manifest | None) -> Genotypes:
    with unpacked(path) as folder:
        try:
            found = pieces(folder)
            if any(len(piece) == 1 and detect(piece[0]) == Kind.BUNDLE for piece in found):
                raise InputError(f"{folder}: holds further archives of several files; unpack it")
            genotypes = in_memory(path, _read_pieces(path, found, manifest))
        except PipelineError as error:
            raise InputError(str(error).replace(str(folder), str(path))) from error
    return next(_named_by_file([(path, genotypes)]))[1] if genotypes.from_downloads else genotypes


def _named_by_file(files: Iterable[_Read]) -> Iterator[_Read]:
    """Name each file's one person after the file, since vendors call everyone the same."""
    for path, genotypes in files:
        if len(genotypes.samples) == 1:
            samples = genotypes.samples.assign(sample_id=source_name(path))
            genotypes = replace(genotypes, samples=samples, from_downloads=True)
        yield path, genotypes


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
            if _overlap(other, genotypes):
                raise _SampleTwiceError.of(shared[0], earlier, path)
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
        return cls(f"{second}: sample {name!r} is also in {first.name}; {remedy}")


def _overlap(first: Genotypes, second: Genotypes) -> bool:
    """Whether two files hold the same stretch of genome, and not just a SNP or two at a border."""
    if first.from_downloads or second.from_downloads:
        return True
    tables = sorted((first.variants, second.variants), key=len)
    if not set(tables[0]["contig"].unique()) & set(tables[1]["contig"].unique()):
        return False
    smaller, larger = (
        joined([table["id"], table["contig"], table["position"]], "\t").to_pandas()
        for table in tables
    )
    return bool(smaller.isin(larger).mean() > 0.1)
