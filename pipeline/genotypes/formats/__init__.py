"""One module per file format, each yielding `Genotypes`."""
