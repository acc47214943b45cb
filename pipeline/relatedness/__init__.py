"""Kinship, fingerprints, and the separation of relatives into runs."""
