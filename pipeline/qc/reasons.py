"""What a sample's reason codes allow. Importing this is cheap."""

RECOLLECT_REASONS = frozenset({"call_rate", "heterozygosity", "too_few_snps"})

UNCLEARABLE = frozenset({"too_few_snps", "not_converged"})
"""Reasons for which there is no estimate to release."""
