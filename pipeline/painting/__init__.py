"""Chromosome painting: phasing, and which region each stretch of a haplotype comes from."""
