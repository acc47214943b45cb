"""From labelled genotypes to a sealed reference panel."""
