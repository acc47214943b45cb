"""A few made-up people, and the ways in which two files of them can differ."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.genotypes.dataset import Genotypes

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def make_people(snps=1500, ids=("S1", "S2", "S3", "S4", "S5", "S6", "S7"), seed=0):
    """One SNP in ten is strand-ambiguous, and one call in fifty is missing."""
    rng = np.random.default_rng(seed)
    pairs = rng.choice(["AG", "GA", "CT", "TC", "AC", "CA", "GT", "TG"], snps)
    pairs[::10] = rng.choice(["AT", "TA", "CG", "GC"], len(pairs[::10]))
    variants = pd.DataFrame(
        {
            "id": [f"rs{1000 + 7 * row}" for row in range(snps)],
            "contig": (np.arange(snps) * 22 // snps + 1).astype(str),
            "position": 10_000 + np.cumsum(rng.integers(100, 9000, snps)),
            "ref": [pair[0] for pair in pairs],
            "alt": [pair[1] for pair in pairs],
        }
    )
    calls = rng.binomial(2, rng.uniform(0.05, 0.7, (snps, 1)), (snps, len(ids))).astype(np.int8)
    calls[rng.random(calls.shape) < 0.02] = -1
    sexes = [("male", "female", "")[person % 3] for person in range(len(ids))]
    return Genotypes(variants, pd.DataFrame({"sample_id": list(ids), "sex": sexes}), calls)


def edited(genotypes, **columns):
    return replace(genotypes, variants=genotypes.variants.assign(**columns))


def at_rows(genotypes, rows):
    variants = genotypes.variants.iloc[rows].reset_index(drop=True)
    return replace(genotypes, variants=variants, calls=genotypes.calls[rows])


def flipped(genotypes, where=True):
    """On the other strand."""
    where = np.broadcast_to(where, len(genotypes.variants))
    letters = {c: genotypes.variants[c] for c in ("ref", "alt")}
    other = {c: own.mask(where, own.str.translate(COMPLEMENT)) for c, own in letters.items()}
    return edited(genotypes, **other)


def swapped(genotypes, where):
    """With the alleles in the other order."""
    ref, alt, calls = genotypes.variants["ref"], genotypes.variants["alt"], genotypes.calls
    calls = np.where(where[:, None] & (calls >= 0), 2 - calls, calls)
    return replace(
        edited(genotypes, ref=ref.mask(where, alt), alt=alt.mask(where, ref)), calls=calls
    )


def ambiguous(variants):
    return (variants["ref"].str.translate(COMPLEMENT) == variants["alt"]).to_numpy()


def without_ambiguous(genotypes):
    """The calls as they align where the strand is not established."""
    return np.where(ambiguous(genotypes.variants)[:, None], -1, genotypes.calls)


def letters(genotypes):
    """Each call as its two alleles in alphabetical order, or `--`; a row per variant."""
    genotypes = genotypes.load()
    rows = []
    for snp, calls in zip(genotypes.variants.itertuples(), genotypes.calls.tolist(), strict=True):
        spelled = ["".join(sorted([snp.ref] * (2 - n) + [snp.alt] * n)) for n in range(3)]
        rows.append([spelled[call] if call >= 0 else "--" for call in calls])
    return rows
