"""Shared segments: accuracy on bred families, and speed beside `plink2 --make-king-table`.

uv run python -m benchmarks.segments accuracy PHASED.bcf SAMPLES.tsv CEU YRI
uv run python -m benchmarks.segments speed PHASED.bcf SAMPLES.tsv CEU YRI

The haplotypes are those of the named regions in SAMPLES.tsv. A file of some chromosomes is
repeated, with other founders, until it is as long as a genome.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.arrays import spans
from pipeline.batch.shared_segments import Members, Tile, search_plates
from pipeline.genotypes.dataset import AUTOSOMES, Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.genetic_map import shipped_map
from pipeline.genotypes.packed import pack
from pipeline.genotypes.read import read_genotypes
from pipeline.relatedness.estimators import THIRD_DEGREE
from pipeline.relatedness.relatives import Relatives, compare, describe
from pipeline.relatedness.segments import Genome
from pipeline.workspace.fingerprints import SEGMENT_INDEX, encode_index
from pipeline.workspace.layout import Workspace
from tests.relatedness.pedigrees import FOUNDERS, assayed, breed

GENOME_CM, PLATE = 3500, 96


class Pool:
    """Real haplotypes at about `snps` SNPs, as a genome of `copies` times their chromosomes."""

    def __init__(self, genotypes, regions, snps, rng):
        self.copies = round(GENOME_CM / Genome.of(genotypes.variants).length)
        every = len(genotypes.variants)
        thinned = genotypes.at(np.sort(rng.permutation(every)[: snps // self.copies]))
        first = np.where(thinned.phase >= 0, thinned.phase, thinned.calls.clip(0) // 2).T
        self.haplotypes = np.stack([first, thinned.calls.clip(0).T - first], axis=1)
        self.members = [np.flatnonzero(regions == name) for name in np.unique(regions)]
        part = Genome.of(thinned.variants)
        chromosomes = np.concatenate([part.chromosome + 22 * n for n in range(self.copies)])
        self.genome, self.rng = Genome(chromosomes, np.tile(part.cm, self.copies)), rng

    def family(self, number):
        members = self.members[number % len(self.members)]
        drawn = [self.rng.choice(members, FOUNDERS, replace=False) for _ in range(self.copies)]
        founders = np.concatenate([self.haplotypes[people] for people in drawn], axis=2)
        return breed(founders.reshape(2 * FOUNDERS, -1), self.genome, self.rng)

    def strangers(self, people):
        """Calls (people, SNPs) of mosaics that change haplotype every half centimorgan."""
        haplotypes = self.haplotypes[self.members[0]].reshape(-1, self.haplotypes.shape[2])
        haplotypes = np.tile(haplotypes, self.copies)
        place = np.floor(2 * self.genome.cm) + 1000 * self.genome.chromosome
        edges = np.flatnonzero(np.diff(place, prepend=-1, append=-1))
        calls = np.empty((people, len(place)), np.int8)
        for start, stop in pairwise(edges):
            drawn = self.rng.integers(len(haplotypes), size=(2, people))
            calls[:, start:stop] = haplotypes[drawn, start:stop].sum(axis=0)
        return assayed(calls, self.rng)

    def as_plate(self, calls):
        """The calls, at made-up positions that lie as far apart on the map as the real ones."""
        knots = shipped_map(None).knots
        starts = np.cumsum([0, *(knots[name][1][-1] for name in AUTOSOMES)])
        cm = np.diff(self.genome.cm, prepend=0).clip(0).cumsum()
        number = np.searchsorted(starts, cm, "right").clip(1, len(AUTOSOMES))
        positions = np.zeros(len(cm), int)
        for name, start, rows in zip(AUTOSOMES, starts, number == np.c_[1:23], strict=False):
            bases = np.interp(cm[rows] - start, *knots[name][::-1])
            positions[rows] = bases + np.arange(1, rows.sum() + 1)
        variants = pd.DataFrame({"id": "", "contig": number.astype(str), "position": positions})
        samples = pd.DataFrame({"sample_id": [f"S{n}" for n in range(len(calls))], "sex": ""})
        return Genotypes(variants.assign(ref="A", alt="G"), samples, calls.T)


def all_pairs(bits, genome):
    found = []
    for rows in spans(len(bits), 288):
        first, second = np.arange(len(bits))[rows], np.arange(rows.start, len(bits))
        relatives = compare(bits[rows], bits[rows.start :], genome, first[:, None] < second)
        found.append(relatives.renumbered(first, second).placed(genome, np.arange(len(genome.cm))))
    return describe(Relatives.together(found))


def accuracy(pool, families):
    errors, recalled = [], []
    for family in map(pool.family, range(families)):
        found = all_pairs(family.bits, pool.genome)
        totals = found.pairs.set_index(["first", "second"])["shared_cm"]
        for pair in family.pairs():
            true = family.true_segments(*pair)
            errors.append((np.diff(true[:, 1:]).sum(), totals.get(pair, 0)))
            own = found.segments.query("first == @pair[0] and second == @pair[1]")
            chromosome, start, end = own[["chromosome", "start_cm", "end_cm"]].to_numpy().T
            for number, low, high in true[true[:, 2] - true[:, 1] >= 12]:
                overlap = (np.minimum(end, high) - np.maximum(start, low)).clip(0)
                recalled.append(overlap[chromosome == number].sum() > 0.8 * (high - low))
    true, reported = np.array([pair for pair in errors if pair[0] >= 100]).T
    return {
        "pairs of 100 cM or more": len(true),
        "found": np.mean(reported > 0),
        "within 10% or 30 cM": np.mean(abs(reported - true) <= np.maximum(0.1 * true, 30)),
        "segments of 12 cM or more found": np.mean(recalled),
    }


def time_all_pairs(pool, people, folder):
    write_plink(plate := pool.as_plate(pool.strangers(people)), folder / "all")
    flags = ["--make-king-table", "--king-table-filter", THIRD_DEGREE, "--threads", 1]
    peer = time_program(["plink2", "--bfile", "all", *flags], folder)

    def search():
        return all_pairs(pack(read_genotypes(folder / "all.bed").load().calls), pool.genome)

    task = f"All pairs of {people:,} at {len(plate.variants):,} SNPs, from .bed"
    print_ratios([(task, time_call(search, 2), peer)], "plink2")


def time_plate(pool, stored, folder, distinct=8):
    """A plate against `stored` people, on plates that are links to a few distinct ones."""
    workspace = Workspace.create(folder / "workspace")
    ids = tuple(f"S{n}" for n in range(PLATE))
    plates = [
        Members(str(n), ids, range(n * PLATE, (n + 1) * PLATE)) for n in range(stored // PLATE + 1)
    ]
    for number in range(len(plates)):
        (index := workspace.plates / str(number) / SEGMENT_INDEX).parent.mkdir()
        if number <= distinct:
            index.write_bytes(encode_index(pool.as_plate(pool.strangers(PLATE)), workspace.arrays))
        else:
            index.hardlink_to(workspace.plates / str(1 + number % distinct) / SEGMENT_INDEX)
    search_plates(Tile(workspace.root, (plates[0],), (plates[1],), None))
    seconds = time_call(
        lambda: search_plates(Tile(workspace.root, (plates[0],), (*plates[1:],), None)), 1
    )
    print(f"A plate against {stored:,} people at {len(pool.genome.cm):,} SNPs: {seconds:.1f} CPU s")
    print(f"Stored: {index.stat().st_size // PLATE:,} bytes a person")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("phased", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("regions", nargs="+")
    parser.add_argument("--families", type=int, default=20)
    parser.add_argument("--stored", type=int, default=100_000)
    options = parser.parse_args()
    table = pd.read_csv(options.samples, sep="\t", dtype=str).query("region in @options.regions")
    genotypes = read_genotypes(options.phased).named(table["sample_id"]).load()
    # What founders share among themselves would count as an error.
    related = all_pairs(pack(genotypes.calls), Genome.of(genotypes.variants)).pairs["second"]
    unrelated = np.setdiff1d(np.arange(len(table)), related)
    genotypes, table = genotypes.select(unrelated), table.iloc[unrelated]
    print(f"{len(unrelated)} founders, after leaving out {related.nunique()} relatives")
    rng = np.random.default_rng(1)
    pools = [Pool(genotypes, table["region"].to_numpy(), snps, rng) for snps in (100_000, 600_000)]
    if options.measure == "accuracy":
        print(
            pd.DataFrame({len(p.genome.cm): accuracy(p, options.families) for p in pools}).round(3)
        )
        return
    with tempfile.TemporaryDirectory() as folder:
        time_all_pairs(pools[0], 3000, Path(folder))
        time_plate(pools[1], options.stored, Path(folder))


if __name__ == "__main__":
    main()
