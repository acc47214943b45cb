"""Shared segments, kinship, fingerprints, and the separation of relatives into runs."""
