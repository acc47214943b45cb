"""Building a reference panel, step by step, on Dask."""
