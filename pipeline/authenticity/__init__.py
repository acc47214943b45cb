"""How likely an ancient-DNA study's positives are authentic (Spencer and Howe 2004)."""
