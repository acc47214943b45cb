"""Genotype files in, one dataset out: readers, the Zarr store, alignment to a panel."""
