"""Measures of how good a panel and its estimates are."""
