"""Genotyping simulated people, with an array's errors.

Every call is a hash of the sample and the SNP, and consumes no random stream. So calls are computed
only when they are read, and any block of them, on any subset of the array, is the same every time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pipeline.arrays import Calls, Floats
from pipeline.genotypes.dataset import MISSING, Genotypes, LazyArray
from pipeline.simulation.people import People
from pipeline.simulation.world import ANCESTORS, TRACT_CONTIG, Y_TRACT, World

type _Draws = NDArray[np.uint32]

_MAX_DRAW = 2**32 - 1
# Keys for a founder's other draws, clear of the blocks' numbers.
_ANCESTOR_KEYS, _CROSSOVER_KEYS = 1 << 40, 2 << 40
_SECTOR_ORDERS = 4096  # Enough for two nearby blocks seldom to have the same one.
_TILE_CALLS = 1 << 17  # Small enough for a tile's temporaries to stay in cache.


def genotype(
    world: World,
    people: People,
    sample_ids: Sequence[str] | None = None,
    *,
    seed: int | np.random.Generator = 0,
    missing: ArrayLike = 0.0,
    error: ArrayLike = 0.0,
    pseudo_haploid: ArrayLike = False,
    contaminants: People | None = None,
    contamination: ArrayLike = 0.0,
) -> Genotypes:
    """Genotype each of `people` on the array of `world`. Calls are lazy; `calls[:, :]` makes all.

    Each rate is one value for everybody, or one per person.

    Args:
        sample_ids: `S0001` onwards by default.
        seed: Decides which calls fail, and nothing about the people.
        missing: The share of probes that give no call. Females have none on Y in any case.
        error: The share of probes that give a random genotype.
        pseudo_haploid: Whether one random allele is read, and written as a homozygote.
        contaminants: Whose DNA is mixed into each well.
        contamination: The share of the sites where the two differ that are called heterozygous.
    """
    count = len(people)
    if sample_ids is None:
        sample_ids = [f"S{number + 1:04}" for number in range(count)]
    wells = _Wells(
        np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64),
        _threshold(np.full(count, missing)),
        _threshold(np.full(count, error)),
        _threshold(np.full(count, 0.0 if contaminants is None else contamination)),
        np.full(count, pseudo_haploid, bool),
    )
    samples = pd.DataFrame({"sample_id": list(sample_ids), "sex": people.sex})
    mixed_with = people if contaminants is None else contaminants
    assay = _Assay(world, people, mixed_with, wells)
    return Genotypes(world.variants, samples, LazyArray(assay.calls, (len(world.tract), count)))


@dataclass(frozen=True)
class _Wells:
    key: NDArray[np.uint64]
    missing: _Draws
    error: _Draws
    contamination: _Draws
    pseudo_haploid: NDArray[np.bool_]


@dataclass(frozen=True)
class _Assay:
    world: World
    people: People
    contaminants: People
    wells: _Wells

    def calls(self, variants: slice, samples: slice) -> Calls:
        rows, columns = np.r_[variants], np.r_[samples]
        calls = np.empty((len(rows), len(columns)), np.int8)
        new_tile = np.diff(self.world.tract[rows], prepend=-1) != 0
        new_tile[:: max(64, _TILE_CALLS // max(1, len(columns)))] = True
        for start, stop in pairwise([*np.flatnonzero(new_tile), len(rows)]):
            width = _TILE_CALLS // (stop - start)
            for left in range(0, len(columns), width):
                tile = self._tile(rows[start:stop], columns[left : left + width])
                calls[start:stop, left : left + width] = tile
        return calls

    def _tile(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Calls:
        """The calls at some SNPs of one tract."""
        wells, probes = self.wells, self.world.probe[rows].astype(np.uint64)
        calls = _true_calls(self.world, rows, self.people, columns)
        if (mixed := np.flatnonzero(wells.contamination[columns])).size:
            own, contaminated = calls[:, mixed], columns[mixed]
            other = _true_calls(self.world, rows, self.contaminants, contaminated)
            seen = _draws(probes, wells.key[contaminated] + 1) < wells.contamination[contaminated]
            blend = np.where(own == MISSING, other, 1)
            calls[:, mixed] = np.where(seen & (other != own) & (other != MISSING), blend, own)
        haploid = np.flatnonzero(wells.pseudo_haploid[columns])
        missing, error = wells.missing[columns], wells.error[columns]
        if haploid.size or missing.any() or error.any():
            # One draw serves all three: low is a no-call, high an error, and low bits pick alleles.
            draws = _draws(probes, wells.key[columns])
            wrong = np.flatnonzero(draws > _MAX_DRAW - error)
            calls.flat[wrong] = draws.flat[wrong] % 3
            diploid = calls[:, haploid]
            calls[:, haploid] = np.where(diploid == 1, draws[:, haploid] & 2, diploid)
            np.putmask(calls, draws < missing, MISSING)
        return calls


def _true_calls(
    world: World, rows: NDArray[np.intp], people: People, columns: NDArray[np.intp]
) -> Calls:
    """Error-free calls at some SNPs of one tract; `pipeline.simulation.world` gives the model."""
    tract = world.tract[rows[0]]
    frequencies = world.frequencies[rows]
    length = _threshold(frequencies)
    start = _threshold((world.arc[rows, None] - frequencies / 2) % 1)
    # Side by side, so that one pass makes both of everybody's haplotypes.
    founder = people.founder[columns, :, tract].T.ravel()
    region = people.region[columns, :, tract].T.ravel().astype(np.intp)
    point = _draws(world.block[rows].astype(np.uint64), founder)
    if world.lineage is not None:
        sector = _ancestral_sectors(world, rows, founder, region, world.lineage[tract])
        point = point // ANCESTORS + sector * np.uint32((_MAX_DRAW + 1) // ANCESTORS)
    point -= start.take(region, axis=1)
    alleles = (point < length.take(region, axis=1)).view(np.int8)
    calls: Calls = alleles[:, : len(columns)] + alleles[:, len(columns) :]
    if tract == Y_TRACT:
        calls[:, ~people.male[columns]] = MISSING
    return calls


def _ancestral_sectors(
    world: World,
    rows: NDArray[np.intp],
    founder: NDArray[np.uint64],
    region: NDArray[np.intp],
    lineage: NDArray[np.uint64],
) -> NDArray[np.uint8]:
    """Return the sector of each haplotype's ancestor, at some SNPs of one tract.

    A founder changes ancestor once in each tract, at a place of its own, so copies are up to 7 cM
    long. The second ancestor of one tract is the first of the next.
    """
    tract = world.tract[rows[0]]
    boundary = _ANCESTOR_KEYS + tract + TRACT_CONTIG[tract]
    keys = np.array([boundary, boundary + 1, _CROSSOVER_KEYS + tract], np.uint64)
    first, second, crossover = _draws(keys, founder)
    before = _threshold(world.along_tract[rows, None]) < crossover
    ancestor = np.where(before, first % ANCESTORS, second % ANCESTORS)
    order = _draws(world.block[rows].astype(np.uint64), lineage) % _SECTOR_ORDERS
    cells = (order * ANCESTORS).take(region, axis=1) + ancestor
    return np.asarray(_sector_orders().take(cells))


@cache
def _sector_orders() -> NDArray[np.uint8]:
    sectors = np.tile(np.arange(ANCESTORS, dtype=np.uint8), (_SECTOR_ORDERS, 1))
    return np.random.default_rng(0).permuted(sectors, axis=1)


def _threshold(probability: Floats) -> _Draws:
    return (probability.astype(np.float64) * _MAX_DRAW).astype(np.uint32)


def _draws(rows: NDArray[np.uint64], columns: NDArray[np.uint64]) -> _Draws:
    """Hash every pair of a row's key and a column's random key to a uniform 32-bit number."""
    scrambled = (rows + 1) * np.uint64(0x9E3779B97F4A7C15)
    scrambled ^= scrambled >> 29
    scrambled *= np.uint64(0xBF58476D1CE4E5B9)
    # Both halves of a column's key enter, so that two founders out of millions never coincide.
    draws: _Draws = (scrambled >> 32).astype(np.uint32)[:, None] ^ columns.astype(np.uint32)
    draws *= np.uint32(0x85EBCA6B)
    draws ^= draws >> 15
    draws *= (columns >> 32).astype(np.uint32) | 1
    draws ^= draws >> 16
    draws *= np.uint32(0xC2B2AE35)
    draws ^= draws >> 15
    return draws
