"""Placing people on a panel's principal components, where its own references lie.

A reference helps to make the axes, so its own noise pushes it outwards. Someone new has no such
push, and their plain projection falls short. That shrinkage follows from the eigenvalues, under
the spiked covariance model, and is divided out. Scores are fitted by least squares to the SNPs that
a person has, so missing calls add noise and do not pull them to the centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Floats, Integers
from pipeline.files import seal
from pipeline.genotypes.packed import take_calls, unpack
from pipeline.panel.panel import Panel, open_panel, verify_panel
from pipeline.panel.pca import (
    MIN_FREQUENCY,
    principal_components,
    standardised_blocks,
    top_eigenpairs,
)
from pipeline.results import COMPONENTS

AXES_FILE = "components.npz"
# An eigenvalue under this share of the first is rounding error.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Axes:
    """A panel's leading components, on the scale of `Components.scores`.

    Attributes:
        centre, scale: A call at one of `Thinning.usual` is standardised as (call - centre) * scale.
        loadings: Unit vectors, shaped (SNPs, components).
        shrinkage: The share of each score that a plain projection of someone new keeps.
        scores: Of each reference or, in a panel of counts alone, of each region's mean.
        region: The row in `Panel.regions` of each of those.
    """

    centre: Floats
    scale: Floats
    loadings: Floats
    eigenvalues: Floats
    shrinkage: Floats
    scores: Floats
    region: Integers


def find_axes(panel: Panel) -> Axes:
    """Compute the components of a panel's references or, if it has none, of its regions."""
    snps = panel.thinning.usual
    counts = panel.counts.alternate, panel.counts.called
    alternate, called = (each.T.take(snps, axis=1).T for each in counts)
    frequency = alternate.sum(axis=1) / np.maximum(called.sum(axis=1), 1)
    used = np.minimum(frequency, 1 - frequency) > MIN_FREQUENCY
    centre = 2 * frequency
    scale = used / np.sqrt(np.where(used, centre * (1 - frequency) * used.sum(), 1))
    if len(panel.samples):
        return _axes_of_references(panel, centre, scale)
    return _axes_of_regions(alternate, called, centre, scale)


def _axes_of_references(panel: Panel, centre: Floats, scale: Floats) -> Axes:
    found = principal_components(panel.thinned_bits, len(COMPONENTS), MIN_FREQUENCY)
    real = found.eigenvalues > _NEGLIGIBLE * found.eigenvalues[0]
    values, scores = found.eigenvalues[real], found.scores[:, real]
    weights, loadings, squares = (scores / values).astype(np.float32), [], np.zeros(len(scores))
    for block in standardised_blocks(panel.thinned_bits, scale, centre * scale):
        loadings.append(block.T @ weights)
        squares += np.einsum("ij,ij->i", block, block)
    # Continents differ in diversity, so a component's noise is that of the people who make it.
    rest = squares - np.square(scores[:, : found.informative]).sum(axis=1)
    rest *= len(scores) / (len(scores) - 1 - found.informative)
    noise = rest.clip(_NEGLIGIBLE) @ np.square(scores) / values
    shrinkage = _shrinkage(values / noise, len(scores) / np.count_nonzero(scale))
    joined = np.concatenate(loadings)[: len(scale)]
    return Axes(centre, scale, joined, values, shrinkage, scores, panel.sample_region)


def _axes_of_regions(alternate: Integers, called: Integers, centre: Floats, scale: Floats) -> Axes:
    """The PCA that the references would have if each had their region's mean genotype.

    It has only the components on which regions differ by more than the sampling of references.
    """
    weight = np.sqrt(np.maximum(called.mean(axis=0) / 2, 1))
    means, variance = np.empty(called.shape, order="F"), np.empty(len(weight))
    for region, (copies, alleles) in enumerate(zip(alternate.T, called.T, strict=True)):
        mean = 2 * copies / np.maximum(alleles, 1)
        means[:, region] = (mean - centre) * (alleles > 0) * scale * weight[region]
        variance[region] = np.square(scale) @ (mean * (2 - mean) / np.maximum(alleles - 1, 1))
    values, vectors = top_eigenpairs(means.T @ means, min(len(COMPONENTS), len(weight) - 1))
    noise = (variance * np.square(weight)) @ np.square(vectors)
    ratio, strength = len(weight) / np.count_nonzero(scale), values / noise.clip(_NEGLIGIBLE)
    real = (strength > (1 + np.sqrt(ratio)) ** 2).cumprod().astype(bool)
    values, vectors = values[real], vectors[:, real]
    scores = vectors * np.sqrt(values) / weight[:, None]
    signs = np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(len(values))])
    loadings = means @ (signs * vectors / np.sqrt(values))
    shrinkage = _shrinkage(strength[real], ratio)
    return Axes(centre, scale, loadings, values, shrinkage, signs * scores, np.arange(len(weight)))


def _shrinkage(strength: Floats, ratio: float) -> Floats:
    """The shrinkage of eigenvalues that are `strength` times the noise, at `ratio` samples a SNP.

    A signal s shows as the eigenvalue (1 + s)(1 + ratio / s), and is shrunk by s / (1 + s). A
    component of noise alone gets s = sqrt(ratio), which gives new people the references' spread.
    """
    half = np.maximum((strength - 1 - ratio) / 2, np.sqrt(ratio))
    signal = half + np.sqrt((half**2 - ratio).clip(0))
    return np.asarray(signal / (1 + signal))


def write_axes(folder: Path) -> None:
    """Add `AXES_FILE` to a panel's draft, which spares every batch the PCA."""
    seal(folder)  # Only a sealed panel opens.
    np.savez(folder / AXES_FILE, **vars(find_axes(open_panel(folder))))


def read_axes(folder: Path, panel: Panel) -> Axes:
    """Return the axes of the `panel` in `folder`: as stored or, if they are not, computed."""
    verify_panel(folder, only=AXES_FILE)
    if not (folder / AXES_FILE).exists():
        return find_axes(panel)
    with np.load(folder / AXES_FILE) as stored:
        return Axes(**stored)


def project(calls: Bits, relatives: Sequence[Sequence[int]], axes: Axes, panel: Panel) -> Floats:
    """Return people's scores, each from their own calls alone.

    Args:
        calls: Packed, at all of the panel's SNPs.
        relatives: For each person, the rows of the references who are them or their relatives.
            Those are taken out of the loadings, since they would push the person outwards too.

    Returns:
        A column for each of `COMPONENTS`. It is NaN where the panel has no such component, and for
        someone who has no calls to speak of or is related to half of the references.
    """
    snps, count = panel.thinning.usual, len(axes.eigenvalues)
    scores = np.full((len(calls), len(COMPONENTS)), np.nan)
    everyones = axes.loadings.astype(float)
    for person, rows in enumerate(map(list, relatives)):
        loadings = everyones
        if rows:
            theirs = _standardised(unpack(panel.thinned_bits[rows], len(snps)), axes)
            loadings = loadings - theirs @ (axes.scores[rows] / axes.eigenvalues)
        own = take_calls(calls[person : person + 1], snps)
        called = np.flatnonzero((own[:, 0] >= 0) & (axes.scale > 0))
        if len(called) > count and 2 * len(rows) < len(axes.scores):
            seen, values = loadings.take(called, axis=0), _standardised(own, axes)[called, 0]
            fitted = np.linalg.lstsq(seen.T @ seen, values @ seen)[0]
            scores[person, :count] = fitted / axes.shrinkage
    return scores


def _standardised(calls: Integers, axes: Axes) -> Floats:
    return np.asarray((calls - axes.centre[:, None]) * axes.scale[:, None] * (calls >= 0))


def reference_scores(axes: Axes, panel: Panel) -> pd.DataFrame:
    """Return `Axes.scores` with each row's `region` and `continent`, and nothing that names it."""
    places = panel.regions[["region", "continent"]].iloc[axes.region].reset_index(drop=True)
    scores = pd.DataFrame(axes.scores, columns=COMPONENTS[: len(axes.eigenvalues)])
    table = places.join(scores.reindex(columns=COMPONENTS).round(5))
    return table.sort_values(["continent", "region", "pc1"], ignore_index=True)
