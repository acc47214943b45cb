"""Clusters, stages and checkpoints: the only code that knows Dask."""
