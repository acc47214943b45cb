"""Reading a plate: a .bed or VCF beside bio2zarr and plink2, and a Final Report beside pyarrow."""

import argparse
import multiprocessing
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pysam

from benchmarks.timing import time_call, time_program
from pipeline.genotypes.align import align, usable_variants
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.formats.text import line_blocks
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.read import Downloads, read_genotypes
from pipeline.genotypes.store import open_store, write_store
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed
from pipeline.simulation.world import simulate_world
from pipeline.workspace.fingerprints import encode_index, write_fingerprints

REPEATS = 3
PARTS = ("bed", "vcf", "report", "downloads")
PANEL_SNPS = 100_000
NEEDED = ("SNP Name", "Sample ID", "Allele1 - Plus", "Allele2 - Plus")
HEADER = "[Header]\nGSGT Version\t2.0.4\nNum SNPs\t{}\nNum Samples\t{}\n[Data]\n"
TO_ZARR = """
import atexit, gc, sys
gc.set_threshold(100_000)  # These two lines are the command line's.
atexit.register(gc.freeze)
from pathlib import Path
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import write_store
write_store(read_genotypes(Path(sys.argv[1])), Path(sys.argv[2]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--snps", type=int, default=700_000)
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--plink", type=Path, help="a PLINK set to use in place of simulated data")
    parser.add_argument("--bio2zarr", type=Path, help="the folder of plink2zarr and vcf2zarr")
    parser.add_argument("--plink2", default="plink2")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plate = (
            read_genotypes(options.plink)
            if options.plink
            else simulate(options.snps, options.samples)
        )
        plate = plate.select(slice(options.samples)).load()
        if "bed" in options.parts:
            write_plink(plate, folder / "plate")
            seconds, megabytes = alone(bed_to_panel, folder)
            print(f".bed to store to calls aligned to a panel: {seconds:.2f} CPU s, {megabytes} MB")
            compare_stores(folder / "plate", options)
        if "vcf" in options.parts:
            first = np.random.default_rng(0).integers(0, 2, plate.calls.shape, np.int8)
            phased = replace(plate, phase=np.where(plate.calls == 1, first, plate.calls >> 1))
            for name in "plate.vcf", "plate.vcf.gz", "phased.vcf.gz":
                write_vcf(phased if "phased" in name else plate, folder / name)
                compare_stores(folder / name, options)
            time_skipping(folder / "plate.vcf.gz", plate)
            wide = phased.at(np.arange(0, len(plate.variants), 26))
            ids = [f"S{number}" for number in range(26 * len(plate.samples))]
            wide = wide.select(np.arange(len(ids)) % len(plate.samples))
            wide = replace(wide, samples=wide.samples.assign(sample_id=ids))
            write_vcf(wide, folder / "wide.vcf.gz")
            time_skipping(folder / "wide.vcf.gz", wide)
        if "report" in options.parts:
            write_report(plate, folder / "report.txt")
            compare_report(folder / "report.txt")
        if "downloads" in options.parts:
            time_downloads(folder / "downloads", plate)


def simulate(snps: int, samples: int) -> Genotypes:
    rng, world = np.random.default_rng(0), simulate_world(snps)
    shares = rng.dirichlet(np.full(len(world.regions), 0.1), samples)
    return genotype(world, admixed(shares, rng), missing=0.005, error=0.0005)


def spelled(plate: Genotypes) -> Iterator[list[np.ndarray]]:
    """Each person's two letters at every SNP."""
    ref, alt = (plate.variants[allele].to_numpy("S1") for allele in ("ref", "alt"))
    for calls in plate.calls[:, :].T:
        yield [np.where(calls < 0, b"-", np.where(calls > n, alt, ref)) for n in (0, 1)]


def write_report(plate: Genotypes, path: Path) -> None:
    """A standard report with the four needed columns and a score."""
    variants = plate.variants
    scores = pa.array(np.random.default_rng(0).beta(8, 2, len(variants)).round(4)).cast(pa.string())
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        names = "\t".join([*NEEDED, "GC Score"])
        file.write(f"{HEADER.format(*plate.calls.shape)}{names}\n".encode())
        for name, alleles in zip(plate.samples["sample_id"], spelled(plate), strict=True):
            sample = pa.repeat(name, len(scores))
            columns = [variants["id"], sample, *map(pa.array, alleles), scores]
            pyarrow.csv.write_csv(pa.table(columns, names=list("12345")), file, options)


def compare_stores(source: Path, options: argparse.Namespace) -> None:
    """Each program converts to its own store."""
    stores = (f"{source}.{number}.vcz" for number in range(2 * REPEATS))
    kind, program = ("--vcf", "vcf2zarr") if source.suffix else ("--bfile", "plink2zarr")
    to_pgen = [options.plink2, "--threads", 1, "--make-pgen", "--out", source.with_name("peer")]
    runs = [
        (
            time_call(lambda: write_store(read_genotypes(source), Path(next(stores)))),
            time_program([sys.executable, "-c", TO_ZARR, source, next(stores)]),
            time_program([*to_pgen, kind, source]),
        )
        for _ in range(REPEATS)
    ]
    in_worker, started, plink2 = np.min(runs, axis=0)
    print(
        f"{source.name} to store: {in_worker:.2f} CPU s, or {started:.2f} with start-up; "
        f"{in_worker / plink2:.1f} and {started / plink2:.1f} times plink2's {plink2:.2f}"
    )
    if options.bio2zarr and source.suffix != ".vcf":
        if source.suffix:
            pysam.tabix_index(str(source), preset="vcf")
        peer = time_program([options.bio2zarr / program, "convert", "-Q", source, f"{source}.vcz"])
        print(f"{source.name} by bio2zarr: {peer:.1f} CPU s")


def compare_report(path: Path) -> None:
    runs = [(alone(read_genotypes, path, 1), alone(parse_columns, path, 1)) for _ in range(REPEATS)]
    (ours, megabytes), (theirs, _) = map(min, zip(*runs, strict=True))
    print(
        f"\nFinal Report of {path.stat().st_size / 1e9:.2f} GB: {ours:.2f} CPU s and "
        f"{megabytes} MB; {ours / theirs:.2f} times the {theirs:.2f} s of pyarrow alone"
    )


def time_skipping(path: Path, plate: Genotypes) -> None:
    whole = time_call(lambda: read_genotypes(path), REPEATS)
    some = time_call(lambda: read_genotypes(path, sites=plate.variants[::100]), REPEATS)
    inflating = time_call(lambda: sum(1 for _ in line_blocks(path)), REPEATS)
    print(
        f"Reading {path.name}, {plate.calls.shape}: {whole:.2f} CPU s; {some:.2f} for 1% of its "
        f"sites; {inflating:.2f} to decompress it"
    )


def time_downloads(folder: Path, plate: Genotypes) -> None:
    """In 23andMe's layout."""
    folder.mkdir()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    sites = pa.Table.from_pandas(plate.variants[["id", "contig", "position"]])
    for person, alleles in enumerate(spelled(plate)):
        calls = pa.array(np.column_stack(alleles).view("S2")[:, 0])
        pyarrow.csv.write_csv(sites.append_column("call", calls), folder / f"{person}.txt", options)

    def ingest() -> None:
        if downloads := Downloads.of(folder):  # Each group travels between tasks.
            groups = [pickle.loads(pickle.dumps(downloads.read(g), 5)) for g in downloads.groups]
        everyone = downloads.merge(groups) if downloads else read_genotypes(folder)
        with tempfile.TemporaryDirectory() as name:
            write_store(everyone, Path(name, "store"))
            write_fingerprints(everyone, Path(name), Path(name))
            encode_index(everyone, Path(name))

    one, people = time_call(lambda: read_genotypes(folder / "0.txt"), REPEATS), len(plate.samples)
    each = time_call(ingest, 2) / people
    print(f"A download: read in {one:.3f} CPU s; {each:.3f} each to read, store and index {people}")


def bed_to_panel(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_store(read_genotypes(folder / "plate"), Path(scratch, "store"))
        plate = open_store(Path(scratch, "store")).load()
    step = max(1, len(plate.variants) // PANEL_SNPS)
    some = plate.variants[::step]
    align(plate, some.iloc[usable_variants(some)])


def parse_columns(path: Path) -> None:
    for _ in pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=HEADER.count("\n"), use_threads=False),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(
            include_columns=NEEDED, column_types=dict.fromkeys(NEEDED, pa.string())
        ),
    ):
        pass


def alone(task: Callable[[Path], object], path: Path, repeats: int = REPEATS) -> tuple[float, int]:
    """CPU seconds and peak megabytes of a task, in a process of its own. Needs Linux."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (task, path, repeats))


def measure(task: Callable[[Path], object], path: Path, repeats: int) -> tuple[float, int]:
    seconds = time_call(lambda: task(path), repeats)
    # getrusage's peak would include the parent's.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak) * 1024 // 10**6


if __name__ == "__main__":
    main()
