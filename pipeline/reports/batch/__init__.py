"""The operator's report on a batch."""
