"""`pipeline admixture`: ADMIXTURE's modes and files."""
