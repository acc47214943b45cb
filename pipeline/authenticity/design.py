"""The settings of a study plan: the confidence limit wanted, and the rates expected."""

from dataclasses import dataclass

from pipeline.errors import UsageError

MAX_SAMPLES = 1000
MAX_BLANKS_PER_SAMPLE = 10


@dataclass(frozen=True)
class Design:
    """The goal of a study: a lower confidence limit of at least `lower_limit`.

    `success`, `contamination` and `pcr_contamination` are the expected theta1, theta2 and theta3,
    under which the goal should be met with `probability`. Without `success`, only the best case
    is planned. With `pcr_contamination`, even of 0, the study runs as many PCR blanks as
    extraction blanks; without it, none. `samples` is a size of the user's own to be assessed.
    """

    lower_limit: float = 0.95
    level: float = 0.95
    success: float | None = None
    contamination: float | None = None
    pcr_contamination: float | None = None
    probability: float = 0.8
    blanks_per_sample: float = 1.0
    samples: int | None = None

    def __post_init__(self) -> None:
        fraction, rate = "a fraction above 0 and below 1", "a fraction from 0 to below 1"
        rules = {
            "lower_limit": (0 < self.lower_limit < 1, fraction),
            "level": (0 < self.level < 1, fraction),
            "success": (self.success is None or 0 < self.success <= 1, "a fraction above 0, to 1"),
            "contamination": (0 <= (self.contamination or 0) < 1, rate),
            "pcr_contamination": (0 <= (self.pcr_contamination or 0) < 1, rate),
            "probability": (0.5 <= self.probability < 1, "a fraction from 0.5 to below 1"),
            "blanks_per_sample": (
                0 < self.blanks_per_sample <= MAX_BLANKS_PER_SAMPLE,
                f"a number above 0, to {MAX_BLANKS_PER_SAMPLE}",
            ),
            "samples": (
                self.samples is None or 1 <= self.samples <= MAX_SAMPLES,
                f"a number from 1 to {MAX_SAMPLES:,}",
            ),
        }
        for name, (valid, wanted) in rules.items():
            if not valid:
                option = name.replace("_", "-")
                raise UsageError(f"--{option} is {getattr(self, name)}; give {wanted}")
        if self.success is None and (self.contamination, self.pcr_contamination) != (None, None):
            raise UsageError("a rate of contamination needs an expected --success; give that too")
        if self.success is not None and self.contamination is None:
            raise UsageError("--success needs an expected --contamination; give that too, even 0")
