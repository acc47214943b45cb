"""Genotyping plates to ancestry estimates and ancient-DNA authenticity, on Dask."""

__version__ = "0.2.0"
