"""Genotyping plates to ancestry estimates and ancient-DNA authenticity, on Dask."""
