"""Alignment by name, one SNP and one person at a time, from the letters that each carries."""

import numpy as np

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def align(genotypes, target):
    panel = {snp.id: (row, snp.ref, snp.alt) for row, snp in enumerate(target.itertuples())}
    probes, strands = [], []
    for snp, calls in zip(genotypes.variants.itertuples(), genotypes.calls, strict=True):
        letters = snp.ref + snp.alt
        if snp.id not in panel or not letters or len(snp.ref) > 1 or len(snp.alt) > 1:
            continue
        row, ref, alt = panel[snp.id]
        same = set(letters) <= {ref, alt}
        other = set(letters.translate(COMPLEMENT)) <= {ref, alt}
        if same != other:
            strands.append(same)
        if same or other:
            probes.append((snp, calls, row, alt, same, same and other))
    established = len(strands) >= 1000 and sum(strands) >= 0.999 * len(strands)

    seen = {}
    for snp, calls, row, alt, same, ambiguous in probes:
        for person, call in enumerate(calls):
            carried = snp.ref * (2 - call) + snp.alt * call if call >= 0 else ""
            if len(carried) == 2 and (established or not ambiguous):
                carried = carried if same else carried.translate(COMPLEMENT)
                seen.setdefault((row, person), set()).add(carried.count(alt))
    aligned = np.full((len(target), len(genotypes.samples)), -1, np.int8)
    for cell, counts in seen.items():
        if len(counts) == 1:
            aligned[cell] = counts.pop()
    return aligned
