"""The keys of panel.yaml. docs/panels.md describes each."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from pipeline.execution.settings import ClusterSettings
from pipeline.genotypes.genetic_map import Build
from pipeline.settings import InputPath, Name, Settings
from pipeline.spelling import bare

Fraction = Annotated[float, Field(ge=0, le=1)]


class PanelThresholds(Settings):
    """The `qc:` section of panel.yaml: the thresholds of refinement.

    docs/panels.md gives each rule, and measures the defaults on real people with planted faults.
    """

    min_shared_snps: Annotated[int, Field(ge=1)] = 1000
    ancestor_distance_km: PositiveFloat = 1000
    sample_call_rate: Fraction = 0.95
    snp_call_rate: Fraction = 0.95
    minor_allele_frequency: Annotated[float, Field(ge=0, le=0.5)] = 0.02
    hardy_weinberg_p: Fraction = 1e-5
    ld_window: Annotated[int, Field(ge=2, le=1000)] = 50
    ld_r2: Fraction = 0.2
    ld_continent_r2: Fraction = 0.5
    ibd1: Fraction = 0.18
    ibd2: Fraction = 0.15
    ibd_deviations: PositiveFloat = 5
    pca_components: Annotated[int, Field(ge=2, le=50)] = 10
    pca_deviations: PositiveFloat = 6
    own_share: Fraction = 0.5
    share_deviations: PositiveFloat = 3
    distinct_fst: Fraction = 0.005


def is_url(location: str) -> bool:
    """Return whether `location` is an HTTP or HTTPS address."""
    return location.lower().startswith(("http://", "https://"))


def _locate(typed: Any, info: ValidationInfo) -> Any:
    if isinstance(typed, str) and is_url(typed):
        return typed
    if isinstance(typed, str) and "://" in typed:
        raise ValueError(f"cannot download {typed}; give an https:// or http:// address")
    return str(TypeAdapter(InputPath).validate_python(typed, context=info.context))


Location = Annotated[str, BeforeValidator(_locate)]
"""A URL, or an absolute path that may hold wildcards."""

_BUILD_NAMES = {
    **dict.fromkeys(("grch37", "hg19", "b37", "37"), "GRCh37"),
    **dict.fromkeys(("grch38", "hg38", "b38", "38"), "GRCh38"),
}


def _name_build(typed: Any) -> str:
    if name := _BUILD_NAMES.get(bare(str(typed))):
        return name
    raise ValueError("write GRCh37 or GRCh38; for another build, give a genetic_map instead")


BuildName = Annotated[Build, BeforeValidator(_name_build)]

type Column = Literal[
    "sample_id", "region", "population", "continent", "latitude", "longitude", "consent"
]


class Source(Settings):
    """Genotypes and their samples table. `columns` maps our column names to the table's."""

    genotypes: Location
    samples: Location
    manifest: Location | None = None
    checksums: Location | None = None
    hashcheck: bool = True
    columns: dict[Column, Name] = Field(default_factory=dict)
    exclude_regions: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _checksums_are_of_downloads(self) -> Self:
        if self.checksums and not is_url(self.genotypes):
            raise ValueError("`checksums` is for genotypes that are downloaded; remove it")
        return self


class PanelSettings(Settings):
    """The contents of panel.yaml. `keep` and `drop` list sample IDs."""

    name: Name
    version: Name
    output: InputPath
    sources: tuple[Source, ...] = ()
    counts: Location | None = None
    lacks: str = ""
    regions: Location | None = None
    pedigrees: Location | None = None
    snps: Location | None = None
    exclude_snps: Location | None = None
    build: BuildName | None = None
    genetic_map: Location | None = None
    refine: bool = True
    keep: tuple[Name, ...] = ()
    drop: tuple[Name, ...] = ()
    qc: PanelThresholds = Field(default_factory=PanelThresholds)
    cache: InputPath | None = None
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)

    @model_validator(mode="after")
    def _people_or_counts(self) -> Self:
        if bool(self.sources) == bool(self.counts):
            raise ValueError("give either `sources` of genotypes, or a table of `counts`")
        for key in ("pedigrees", "keep", "drop") if self.counts else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` is about people, and `counts` has none; remove it")
        return self

    @model_validator(mode="after")
    def _keep_or_drop(self) -> Self:
        if both := sorted(set(self.keep) & set(self.drop)):
            raise ValueError(f"{both[0]!r} is under both keep and drop; remove it from one")
        return self
