"""What to simulate. Importing this is cheap."""

from dataclasses import dataclass

from pipeline.errors import UsageError

_LIMITS = {
    "snps": (1_000, 10_000_000),
    "regions": (2, 1_000),
    "references": (4, 100_000),
    "plates": (1, 100_000),
    "plate_size": (1, 100_000),
    "ancient": (0, 10_000),
    "seed": (0, 2**63 - 1),
}
_MAX_FREQUENCIES = 500_000_000


@dataclass(frozen=True)
class Scenario:
    """A simulated lab. The defaults are small, and exercise every stage of a batch.

    Attributes:
        snps: SNPs on the plates' array, X and Y included.
        panel_snps: Autosomal SNPs of that array that the references have. By default, two thirds
            of `snps` or 100,000, whichever is fewer.
        regions: Source populations.
        references: Candidates for the panel.
        plates: Plates of customers.
        plate_size: Wells on each of them.
        ancient: Samples in the ancient-DNA study, which has a further plate. 0 leaves it out.
        seed: The same seed gives the same files.
        faults: Whether to plant faults among the plates and the references.
    """

    snps: int = 30_000
    panel_snps: int | None = None
    regions: int = 10
    references: int = 600
    plates: int = 3
    plate_size: int = 96
    ancient: int = 12
    seed: int = 0
    faults: bool = True

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            require_between(name, getattr(self, name), low, high)
        if self.references < 2 * self.regions:
            raise UsageError(
                f"--references is {self.references}, but each of {self.regions} regions needs two; "
                "raise it or lower --regions"
            )
        if self.snps * self.regions > _MAX_FREQUENCIES:
            raise UsageError(
                f"--snps times --regions may be at most {_MAX_FREQUENCIES:,}; lower one of them"
            )


def require_between(name: str, value: int, low: int, high: int) -> None:
    """Refuse a value of the scenario's field `name` that is out of range."""
    if not low <= value <= high:
        option = name.replace("_", "-")
        raise UsageError(f"--{option} is {value:,}; choose a number from {low:,} to {high:,}")
