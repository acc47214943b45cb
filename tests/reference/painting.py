"""Painting's evidence and posterior, worked out in the slow and obvious way."""

from itertools import pairwise, product

import numpy as np

from pipeline.painting import copying, diplotypes, linkage, sampler


def frequency_evidence(frequencies, windows, snps, likelihoods):
    sources = len(frequencies)
    evidence = np.zeros((len(windows), sources, sources))
    for snp, window, (none, one, two) in zip(snps, windows.holding(snps), likelihoods, strict=True):
        for (a, p), (b, q) in product(enumerate(frequencies[:, snp].astype(float)), repeat=2):
            chance = none * (1 - p) * (1 - q) + one * (p * (1 - q) + q * (1 - p)) + two * p * q
            evidence[window, a, b] += np.log(chance)
    return evidence


def covariance(alleles, members, centimorgans):
    """Of some SNPs' `alleles`, within the sources whose columns are `members`."""
    centred = np.hstack(
        [alleles[:, own] - alleles[:, own].mean(1, keepdims=True) for own in members]
    )
    apart = (centimorgans[:, None] - centimorgans) / linkage._REACH
    return centred @ centred.T / (centred.shape[1] - len(members)) / (1 + apart**2)


def linkage_evidence(model, alleles, calls, groups, error_rate):
    sources = len(model.sources)
    evidence = np.zeros((len(model.windows), sources, sources))
    blocks = model.linkage.snps.transpose(0, 2, 1).reshape(model.linkage.windows.size, -1)
    for block, window in zip(blocks, model.linkage.windows.ravel(), strict=True):
        snps = [snp for snp in block if snp >= 0 and calls[snp] >= 0]
        matrix = np.zeros((len(snps), len(snps)))
        for group, weight in enumerate(groups[window] @ model.linkage.pooling):
            members = [model.members[k] for k in np.flatnonzero(model.groups == group)]
            matrix += weight * covariance(alleles[snps], members, model.panel.centimorgans[snps])
        matrix += np.diag(linkage._RELATIVE_RIDGE * matrix.diagonal() + linkage._RIDGE + error_rate)
        for a, b in product(range(sources), repeat=2):
            residual = calls[snps] - model.frequencies[a, snps] - model.frequencies[b, snps]
            evidence[window, a, b] -= residual @ np.linalg.solve(2 * matrix, residual) / 2
    return evidence


def diplotype_evidence(model, alleles, calls):
    evidence = np.zeros((len(model.windows), len(model.sources), len(model.sources)))
    weights = diplotypes.borrowing(model.shrinkage, model.sizes).repeat(model.sizes, axis=1)
    for start in diplotypes.block_starts(model.panel.centimorgans):
        snps = start + np.flatnonzero(calls[start : start + diplotypes._BLOCK] >= 0)
        block = alleles[snps][:, np.concatenate(model.members)]
        wrong = abs(block[:, :, None] + block[:, None] - calls[snps, None, None]).sum(axis=0)
        window = model.windows.holding(min(start + diplotypes._BLOCK // 2, len(calls) - 1))
        evidence[window] += np.log(weights @ diplotypes._MISMATCH**wrong @ weights.T)
    unmixed = np.einsum("waa->wa", evidence) / 2
    gain = evidence - unmixed[:, None] - unmixed[:, :, None]
    close = model.groups[:, None] == model.groups
    return evidence - (1 - diplotypes._MIXED_GAIN) * gain * close


def copied(alleles, members, windows, own, called):
    """What one haplotype copies, from unpacked alleles and flags."""
    panel = alleles[:, np.concatenate(members)]
    bounds = np.cumsum([0, *map(len, members)])
    steps = np.zeros((len(windows), len(members)))
    belief, seen = np.full(panel.shape[1], 1 / panel.shape[1]), 0
    for start in range(0, len(own), copying._STEP):
        snps = slice(start, start + copying._STEP)
        wrong = ((panel[snps] != own[snps, None]) & called[snps, None]).sum(axis=0)
        belief *= 0.5 ** (copying._MISMATCH_BITS * np.minimum(wrong, copying._MOST_MISMATCHES))
        belief /= belief.sum()
        seen += called[snps].sum()
        if seen >= copying._LEAST_SNPS:
            window = windows.holding(min(start + copying._STEP // 2, len(own) - 1))
            steps[window] += [belief[first:stop].sum() for first, stop in pairwise(bounds)]
            belief, seen = (1 - copying._JUMP) * belief + copying._JUMP / len(belief), 0
    return steps


def posterior_pairs(evidence, windows, rng, trials, popularity, phased):
    """The chance of each ordered pair of sources in each window, by weighting draws of the prior.

    Returns an array shaped like `evidence`.
    """
    sources = evidence.shape[1]
    deals = np.array(list(product([0, 1], repeat=2 * sources))).reshape(-1, 2, sources)
    deals = deals[deals.any(axis=2).all(axis=1)]
    sizes, odds = deals.any(axis=1).sum(axis=1), sampler._SHARED ** deals.all(axis=1).sum(axis=1)
    odds *= np.where(deals.any(axis=1), popularity, 1).prod(axis=1)
    several = (1 - sampler._UNMIXED) * (1 - sampler._ONE_MORE) * sampler._ONE_MORE ** (sizes - 2.0)
    prior = np.where(sizes == 1, sampler._UNMIXED, several) * odds / np.bincount(sizes, odds)[sizes]
    shares = deals[rng.choice(len(deals), trials, p=prior / prior.sum())]
    shares = shares * rng.gamma(sampler._EVENNESS, size=shares.shape)
    shares /= shares.sum(axis=2, keepdims=True)
    chances = np.array(sampler._RATE_WEIGHTS) / sum(sampler._RATE_WEIGHTS)
    rates = rng.choice(sampler._RATES, (trials, 2, 1, 1), p=chances)
    staying = np.exp(-rates * windows.centimorgans / 100)

    switch_rates = rng.choice(sampler._SWITCH_RATES, (trials, 1, 1))
    uncrossed = np.exp(-2 * switch_rates * windows.centimorgans / 100)

    def move(state, window, backwards=False):
        """The state is (trials, whether the haplotypes are crossed, first side, second side)."""
        stay, kept = (0, 0) if windows.opens_chromosome[window] else (staying, uncrossed)
        sides = stay * np.eye(sources) + (1 - stay) * shares[:, :, None]
        first, second = np.split(sides.mT if backwards else sides, 2, axis=1)
        state = first.mT @ state @ second
        mean = state.mean(axis=1, keepdims=True)
        return mean + np.expand_dims(kept, -1) * (state - mean)

    emission = np.exp(np.stack([evidence, evidence.mT] if phased else [evidence], axis=1))
    forward, state = [], np.ones((trials, *emission.shape[1:]))
    for window, own in enumerate(emission):
        forward.append(state := move(state, window) * own)
    pairs, backward = np.empty_like(evidence), np.ones_like(state)
    for window in reversed(range(len(emission))):
        pairs[window] = (forward[window] * backward).sum(axis=(0, 1)) / state.sum()
        backward = move(backward * emission[window], window, backwards=True)
    return pairs
