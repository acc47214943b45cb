"""The kinds of Dask cluster, and what runs on their workers."""
