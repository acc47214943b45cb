"""The `qc:` section of panel.yaml."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from pipeline.settings import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class PanelThresholds(Settings):
    """Where refinement draws its lines. docs/panels.md gives each rule in full."""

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
