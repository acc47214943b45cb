"""A build's input files: downloading them, reading the tables, and recording their provenance."""

import logging
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import urlopen

import pandas as pd

from pipeline import __version__
from pipeline.errors import InputError, UsageError, require_file
from pipeline.execution.checkpoint import CODE_DIGEST
from pipeline.execution.progress import Progress
from pipeline.files import atomic, digest, file_digest, file_stem
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.names import SETS
from pipeline.genotypes.genetic_map import GeneticMap, read_map
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import matching_paths, source_files
from pipeline.panel.labels import read_labels, read_regions
from pipeline.panel.pedigrees import read_pedigrees
from pipeline.panel.settings import PanelSettings, Source, is_url

log = logging.getLogger(__name__)

MAX_DOWNLOAD_BYTES = 2**38
_MIB = 2**20
_TIMEOUT_SECONDS = 60


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pipeline/downloads"


def fetch(url: str, cache: Path, progress: Progress) -> Path:
    """Download `url` into the folder `cache`, unless it is there, and return the copy's path.

    The rest of a fileset, such as the .bim and .fam of a .bed, is fetched beside it.
    """
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{url}: not a web address ({error}); correct it") from error
    ending = PurePosixPath(parts.path).suffix
    stem = parts._replace(path=parts.path.removesuffix(ending), fragment="")
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = cache / digest(stem.geturl())[:32]
    folder.mkdir(mode=0o700, exist_ok=True)

    def copy_of(suffix: str) -> Path:
        # The name is made safe, but keeps its extensions, which identify some formats.
        first, *rest = (PurePosixPath(stem.path).name + suffix).split(".")
        return folder / ".".join([file_stem(first), *filter(str.isalnum, rest[-3:])])

    for suffix in next((endings for endings in SETS.values() if ending in endings), (ending,)):
        if not copy_of(suffix).exists():
            _download(stem._replace(path=stem.path + suffix).geturl(), copy_of(suffix), progress)
    return copy_of(ending)


def _download(url: str, target: Path, progress: Progress) -> None:
    # A signed URL has its secret in the query, which must stay out of logs and errors.
    shown = url.partition("?")[0]
    log.info("Downloading %s", shown)
    try:
        with (
            urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            atomic(target) as draft,
            draft.open("wb") as file,
        ):
            expected = response.length or 0
            while block := response.read(_MIB):
                file.write(block)
                if max(expected, file.tell()) > MAX_DOWNLOAD_BYTES:
                    raise InputError(
                        f"{shown}: larger than {MAX_DOWNLOAD_BYTES >> 30} GiB; use a subset"
                    )
                done, total = -(-file.tell() // _MIB), -(-expected // _MIB)
                progress("download (MiB)", done, total or done + 1)
            if file.tell() < expected:
                raise ConnectionError(f"it ended after {file.tell():,} of {expected:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"{shown}: the download failed ({error}); check the address and try again"
        ) from error


@dataclass(frozen=True)
class GenotypeFiles:
    """One source's genotypes, and the array manifest that a Final Report needs."""

    genotypes: Path
    manifest: Path | None
    hashcheck: bool = True

    def read(self) -> Genotypes:
        """Open them, lazily where the format allows."""
        return read_genotypes(self.genotypes, self.manifest, hashcheck=self.hashcheck)


@dataclass(frozen=True)
class Inputs:
    """A build's inputs, as local files and parsed tables.

    Attributes:
        sources, labels, label_files: For each source, its genotypes, its labelled samples and the
            table that they came from.
        regions, pedigrees, snps, exclude_snps, genetic_map: What those keys of panel.yaml name, if
            anything.
        files: Every file that the build reads.
    """

    sources: list[GenotypeFiles]
    labels: list[pd.DataFrame]
    label_files: list[Path]
    regions: pd.DataFrame | None
    pedigrees: pd.DataFrame | None
    snps: Path | None
    exclude_snps: Path | None
    genetic_map: GeneticMap | None
    files: list[Path]


def gather_inputs(settings: PanelSettings, progress: Progress) -> Inputs:
    """Download what is named by URL, read the tables, and check that every other file exists."""
    files: list[Path] = []

    def local(location: str) -> Path:
        if is_url(location):
            return fetch(location, settings.cache or _default_cache(), progress)
        return Path(location)

    def file(location: str) -> Path:
        files.append(path := require_file(local(location)))
        return path

    # The tables come first, so that a mistake in one does not wait for a long download.
    label_files = [file(source.samples) for source in settings.sources]
    places, lineages = (file(x) if x else None for x in (settings.regions, settings.pedigrees))
    labels = list(map(_read_source_labels, settings.sources, label_files))
    regions = read_regions(places) if places else None
    pedigrees = read_pedigrees(lineages) if lineages else None
    snps = file(settings.snps) if settings.snps else None
    excluded = file(settings.exclude_snps) if settings.exclude_snps else None
    genetic_map = None
    if settings.genetic_map:
        pattern = local(settings.genetic_map)
        matches = [] if pattern.exists() else sorted(matching_paths(pattern))
        genetic_map = read_map([file(str(path)) for path in matches or [pattern]])

    sources = []
    for source in settings.sources:
        manifest = file(source.manifest) if source.manifest else None
        sources.append(GenotypeFiles(local(source.genotypes), manifest, source.hashcheck))
        files += source_files(sources[-1].genotypes)
    return Inputs(
        sources, labels, label_files, regions, pedigrees, snps, excluded, genetic_map, files
    )


def _read_source_labels(source: Source, path: Path) -> pd.DataFrame:
    table = read_labels(path, {str(ours): theirs for ours, theirs in source.columns.items()})
    if unknown := sorted(set(source.exclude_regions) - set(table["region"])):
        raise UsageError(f"{path}: has no region {unknown[0]!r}; correct exclude_regions")
    return table[~table["region"].isin(source.exclude_regions)]


def provenance(settings: PanelSettings, inputs: Inputs) -> dict[str, object]:
    """Return the contents of provenance.json: the settings and the inputs' checksums.

    Its `recipe` is a digest of both, by which a repeated build is recognised.
    """
    checksums = [file_digest(path) for path in inputs.files]
    choices = settings.model_dump(
        mode="json",
        include={
            **dict.fromkeys(("name", "version", "refine", "keep", "drop", "qc"), True),
            "sources": {"__all__": {"columns", "exclude_regions"}},
        },
    )
    # A file's checksum does not say whether it lists the SNPs to keep or those to exclude.
    choices["exclude_snps"] = bool(settings.exclude_snps)
    if settings.build:
        choices["build"] = settings.build
    return {
        "recipe": digest(choices, checksums),
        "pipeline_version": __version__,
        "code_digest": CODE_DIGEST,
        "settings": choices,
        "inputs": [
            {"file": path.name, "sha256": checksum}
            for path, checksum in zip(inputs.files, checksums, strict=True)
        ],
    }
