"""A build's input files: gathering them, reading the tables, and recording their provenance."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline import __version__
from pipeline.errors import UsageError, require_file
from pipeline.execution.checkpoint import CODE_DIGEST
from pipeline.execution.progress import Progress
from pipeline.files import digest, file_digest
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.genetic_map import GeneticMap, read_map
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import matching_paths, source_files
from pipeline.panel.download import default_cache, fetch, fetch_series, read_checksums, series
from pipeline.panel.labels import read_labels, read_regions
from pipeline.panel.pedigrees import read_pedigrees
from pipeline.panel.settings import PanelSettings, Source, is_url
from pipeline.panel.snp_list import SnpList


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
        counts, regions, pedigrees, snps, exclude_snps, genetic_map: What those keys of panel.yaml
            name, if anything.
        files: Every file that the build reads.
    """

    sources: list[GenotypeFiles]
    labels: list[pd.DataFrame]
    label_files: list[Path]
    counts: Path | None
    regions: pd.DataFrame | None
    pedigrees: pd.DataFrame | None
    snps: SnpList | None
    exclude_snps: SnpList | None
    genetic_map: GeneticMap | None
    files: list[Path]


def gather_inputs(settings: PanelSettings, progress: Progress) -> Inputs:
    """Download what is named by URL, read the tables, and check that every other file exists."""
    files: list[Path] = []
    cache = settings.cache or default_cache()

    def local(location: str) -> Path:
        return fetch(location, cache, progress) if is_url(location) else Path(location)

    def file(location: str) -> Path:
        files.append(path := require_file(local(location)))
        return path

    def genotypes(source: Source) -> Path:
        if not is_url(url := source.genotypes):
            return Path(url)
        urls, listing = series(url), source.checksums and require_file(local(source.checksums))
        checksums = read_checksums(listing, urls) if listing else None
        if urls == [url]:
            return fetch(url, cache, progress, checksums)
        # A list is on the first source's build, and may not be on another's.
        return fetch_series(url, cache, progress, checksums, None if sources else snps)

    # The tables come first, so that a mistake in one does not wait for a long download.
    label_files = [file(source.samples) for source in settings.sources]
    places, lineages = (file(x) if x else None for x in (settings.regions, settings.pedigrees))
    labels = list(map(_read_source_labels, settings.sources, label_files))
    regions = read_regions(places) if places else None
    pedigrees = read_pedigrees(lineages) if lineages else None
    snps = SnpList.read(file(settings.snps)) if settings.snps else None
    excluded = SnpList.read(file(settings.exclude_snps)) if settings.exclude_snps else None
    counts = file(settings.counts) if settings.counts else None
    genetic_map = None
    if settings.genetic_map:
        pattern = local(settings.genetic_map)
        matches = [] if pattern.exists() else sorted(matching_paths(pattern))
        genetic_map = read_map([file(str(path)) for path in matches or [pattern]])

    sources: list[GenotypeFiles] = []
    for source in settings.sources:
        manifest = file(source.manifest) if source.manifest else None
        sources.append(GenotypeFiles(genotypes(source), manifest, source.hashcheck))
        files += source_files(sources[-1].genotypes)
    return Inputs(
        sources, labels, label_files, counts, regions, pedigrees, snps, excluded, genetic_map, files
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
    if settings.lacks:
        choices["lacks"] = settings.lacks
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
