"""The codes in result tables and the ledger. Their values are stored, so none may change."""

from enum import StrEnum, auto


class Status(StrEnum):
    """A sample's outcome. Only `ESTIMATED` samples have ancestry rows."""

    ESTIMATED = auto()
    REVIEW = auto()
    RECOLLECT = auto()
    HELD = auto()
    BLANK = auto()


class PlateStatus(StrEnum):
    """A plate's outcome. A `FAILED` plate could not be read."""

    PASSED = auto()
    HELD = auto()
    FAILED = auto()


class Reason(StrEnum):
    """A check that a sample or a plate failed. Tables join several with `;`."""

    CALL_RATE = auto()
    HETEROZYGOSITY = auto()
    SEX_MISMATCH = auto()
    DUPLICATE = auto()
    IDENTITY_CONFLICT = auto()
    TOO_FEW_SNPS = auto()
    POOR_FIT = auto()
    OUTSIDE_PANEL = auto()
    FILLED_CALLS = auto()
    NOT_CONVERGED = auto()
    INCOMPLETE = auto()
    MISSING_SAMPLES = auto()
    SEX_UNCHECKED = auto()
    DUPLICATES_UNCHECKED = auto()
    UNUSABLE_FILE = auto()
    HUMAN_BLANK = auto()
    TURNED = auto()
    SHUFFLED = auto()
    SUPERSEDED = auto()
    PARENT_MISMATCH = auto()
    WITHDRAWN = auto()


RECOLLECT_REASONS = frozenset({Reason.CALL_RATE, Reason.HETEROZYGOSITY, Reason.TOO_FEW_SNPS})
"""Reasons that call for new DNA. The others call for a review."""

FILE_REASONS = frozenset({Reason.INCOMPLETE, Reason.SEX_UNCHECKED, Reason.WITHDRAWN})
"""Faults of a file. They are the plate's if most of its samples have them."""

MIXED_UP = frozenset({Reason.TURNED, Reason.SHUFFLED})
"""Reasons for which even a plate's samples that pass are the wrong people."""

UNCLEARABLE = MIXED_UP | {
    Reason.TOO_FEW_SNPS,
    Reason.NOT_CONVERGED,
    Reason.UNUSABLE_FILE,
    Reason.SUPERSEDED,
}
"""Reasons for which there is no estimate to release, or none that is the right person's."""


class PanelFit(StrEnum):
    """Whether the panel has a person's population, as samples.tsv says it."""

    INSIDE = auto()
    PARTLY_OUTSIDE = "partly outside"
    OUTSIDE = auto()
    NOT_CHECKED = "not checked"


class Role(StrEnum):
    """What a well holds, as the sample sheet says."""

    CUSTOMER = auto()
    CONTROL = auto()
    ANCIENT = auto()
    EXTRACTION_BLANK = auto()
    PCR_BLANK = auto()


BLANK_ROLES = (Role.EXTRACTION_BLANK, Role.PCR_BLANK)


class Source(StrEnum):
    """Where a sample's relative is. Only a person's own list of relatives has `LATER`."""

    BATCH = auto()
    PANEL = auto()
    EARLIER = auto()
    LATER = auto()


class BatchState(StrEnum):
    """Where a batch stands.

    `PARTIAL` means that some plates failed and the rest is done. `INTERRUPTED` is never stored: it
    is a batch recorded as running whose process has gone.
    """

    RUNNING = auto()
    DONE = auto()
    PARTIAL = auto()
    INTERRUPTED = auto()
    CANCELLED = auto()
    FAILED = auto()


class Action(StrEnum):
    """What a reviewer decided."""

    CLEAR = auto()
    RECOLLECT = auto()


class Kind(StrEnum):
    """What a review decision is about."""

    SAMPLE = auto()
    PLATE = auto()
