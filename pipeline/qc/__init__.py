"""Quality control of SNPs, samples and plates."""
