"""The limits of quality control: batch.yaml's `qc:` section. Importing this is cheap."""

from typing import Self

from pydantic import Field, model_validator

from pipeline.settings import Settings


class Thresholds(Settings):
    """Where each check fails.

    Attributes:
        call_rate: The lowest share of a person's autosomal probes that may have a call.
        heterozygosity_excess: How far heterozygosity may exceed the most that the person's ancestry
            allows, as a share of that.
        male_x_ratio: X heterozygosity over autosomal heterozygosity, up to which there is one X.
        female_x_ratio: The same ratio, from which there are two.
        panel_agreement: The lowest slope of a person's alleles on the panel's frequencies.
        misaligned_share: The highest share of SNPs whose alleles may appear to be exchanged.
        panel_distance: How far a person may be from every real mixture of the panel's regions.
        accept_outside_panel: Whether people who are further are estimated without a review.
        plate_failures: Sex conflicts and contaminated samples that a plate may have, per 96.
        require_sex_check: Whether a reported sex that cannot be checked needs a decision.
    """

    call_rate: float = Field(0.95, ge=0, le=1)
    heterozygosity_excess: float = Field(0.09, ge=0)
    male_x_ratio: float = Field(0.2, ge=0, le=1)
    female_x_ratio: float = Field(0.4, ge=0, le=1)
    panel_agreement: float = Field(0.6, le=1)
    misaligned_share: float = Field(0.025, ge=0, le=1)
    panel_distance: float = Field(0.032, ge=0)
    accept_outside_panel: bool = False
    plate_failures: int = Field(2, ge=0)
    require_sex_check: bool = True

    @model_validator(mode="after")
    def _x_ratios_in_order(self) -> Self:
        if self.male_x_ratio >= self.female_x_ratio:
            raise ValueError("male_x_ratio must be less than female_x_ratio")
        return self

    @property
    def legible_call_rate(self) -> float:
        """Below this call rate, an array's calls are mostly noise and support no other check."""
        return min(self.call_rate, 0.8)
