"""Finding and reading what panel.yaml names, before any work starts."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline import __version__
from pipeline.errors import UsageError, require_file
from pipeline.execution.progress import Progress
from pipeline.files import digest, file_digest
from pipeline.genotypes.sources import source_files
from pipeline.panel.build.download import default_cache, fetch
from pipeline.panel.build.settings import PanelSettings, Source, is_url
from pipeline.panel.labels import read_labels, read_regions
from pipeline.panel.pedigrees import read_pedigrees


@dataclass(frozen=True)
class GenotypeFiles:
    genotypes: Path
    manifest: Path | None


@dataclass(frozen=True)
class Inputs:
    """A build's inputs, all on this file system.

    Attributes:
        sources, labels, label_files: For each source, its genotypes, its labelled samples and the
            table that they came from.
        files: Every file that the build reads.
    """

    sources: list[GenotypeFiles]
    labels: list[pd.DataFrame]
    label_files: list[Path]
    regions: pd.DataFrame | None
    pedigrees: pd.DataFrame | None
    snps: Path | None
    exclude_snps: Path | None
    files: list[Path]


def gather_inputs(settings: PanelSettings, progress: Progress) -> Inputs:
    """Download what is named by URL, read the tables, and check that every other file exists."""
    files: list[Path] = []

    def local(location: str) -> Path:
        if is_url(location):
            return fetch(location, settings.cache or default_cache(), progress)
        return Path(location)

    def file(location: str) -> Path:
        files.append(path := require_file(local(location)))
        return path

    # The tables come first, so that a mistake in one does not wait for a long download.
    label_files = [file(source.samples) for source in settings.sources]
    places, lineages = (file(x) if x else None for x in (settings.regions, settings.pedigrees))
    labels = list(map(_candidates, settings.sources, label_files))
    regions = read_regions(places) if places else None
    pedigrees = read_pedigrees(lineages) if lineages else None
    snps = file(settings.snps) if settings.snps else None
    excluded = file(settings.exclude_snps) if settings.exclude_snps else None

    sources = []
    for source in settings.sources:
        manifest = file(source.manifest) if source.manifest else None
        sources.append(GenotypeFiles(local(source.genotypes), manifest))
        files += source_files(sources[-1].genotypes)
    return Inputs(sources, labels, label_files, regions, pedigrees, snps, excluded, files)


def _candidates(source: Source, path: Path) -> pd.DataFrame:
    table = read_labels(path, {str(ours): theirs for ours, theirs in source.columns.items()})
    if unknown := sorted(set(source.exclude_regions) - set(table["region"])):
        raise UsageError(f"{path}: has no region {unknown[0]!r}; correct exclude_regions")
    return table[~table["region"].isin(source.exclude_regions)]


def provenance(settings: PanelSettings, inputs: Inputs) -> dict[str, object]:
    """How the panel was asked for. `recipe` changes with anything that could change the panel."""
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
    return {
        "recipe": digest(choices, checksums),
        "pipeline_version": __version__,
        "settings": choices,
        "inputs": [
            {"file": path.name, "sha256": checksum}
            for path, checksum in zip(inputs.files, checksums, strict=True)
        ],
    }
