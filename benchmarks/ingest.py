"""Reading a plate: a .bed or VCF beside bio2zarr and plink2, and a Final Report beside pyarrow."""

import argparse
import multiprocessing
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pysam

from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.genotypes.align import align, usable_variants
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.formats.text import line_blocks
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store, write_store
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed
from pipeline.simulation.world import simulate_world

REPEATS = 3
KITS = 48
PANEL_SNPS = 100_000
NEEDED = ("SNP Name", "Sample ID", "Allele1 - Plus", "Allele2 - Plus")
HEADER = "[Header]\nGSGT Version\t2.0.4\nNum SNPs\t{}\nNum Samples\t{}\n[Data]\n"
TO_ZARR = """
import sys
from pathlib import Path
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import write_store
write_store(read_genotypes(Path(sys.argv[1])), Path(sys.argv[2]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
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
        write_plink(plate, folder / "plate")
        write_report(plate, folder / "report.txt")
        write_vcf(plate, folder / "plate.vcf.gz")
        seconds, megabytes = alone(bed_to_panel, folder)
        print(f".bed to store to calls aligned to a panel: {seconds:.2f} CPU s, {megabytes} MB\n")
        compare_stores(folder, options.plink2, options.bio2zarr)
        compare_report(folder / "report.txt")
        time_skipping(folder / "plate.vcf.gz", plate)
        time_downloads(folder / "kits", plate)


def simulate(snps: int, samples: int) -> Genotypes:
    rng, world = np.random.default_rng(0), simulate_world(snps)
    shares = rng.dirichlet(np.full(len(world.regions), 0.1), samples)
    return genotype(world, admixed(shares, rng), missing=0.005, error=0.0005)


def write_report(plate: Genotypes, path: Path) -> None:
    """A standard report with the four needed columns and a score."""
    variants = plate.variants
    ref, alt = variants["ref"].to_numpy("S1"), variants["alt"].to_numpy("S1")
    scores = pa.array(np.random.default_rng(0).beta(8, 2, len(ref)).round(4)).cast(pa.string())
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        names = "\t".join([*NEEDED, "GC Score"])
        file.write(f"{HEADER.format(*plate.calls.shape)}{names}\n".encode())
        for name, calls in zip(plate.samples["sample_id"], plate.calls[:, :].T, strict=True):
            alleles = (np.where(calls < 0, b"-", np.where(calls > n, alt, ref)) for n in (0, 1))
            columns = [variants["id"], pa.repeat(name, len(ref)), *map(pa.array, alleles), scores]
            pyarrow.csv.write_csv(pa.table(columns, names=list("12345")), file, options)


def compare_stores(folder: Path, plink2: str, bio2zarr: Path | None) -> None:
    """Each program converts to its own store. Start-up is included."""
    bed, vcf = folder / "plate", folder / "plate.vcf.gz"
    ours = {
        source: min(
            time_program([sys.executable, "-c", TO_ZARR, source, f"{source}.{n}.vcz"])
            for n in range(REPEATS)
        )
        for source in (bed, vcf)
    }
    to_pgen = [plink2, "--threads", 1, "--make-pgen", "--out", folder / "peer"]
    rows = [
        (".bed to store", ours[bed], time_program([*to_pgen, "--bfile", bed])),
        (".vcf.gz to store", ours[vcf], time_program([*to_pgen, "--vcf", vcf])),
    ]
    print_ratios(rows, "plink2")
    if not bio2zarr:
        return
    pysam.tabix_index(str(vcf), preset="vcf")

    def convert(program: str, source: Path) -> float:
        return time_program([bio2zarr / program, "convert", "-Q", source, f"{source}.peer.vcz"])

    rows = [
        (".bed to store", ours[bed], convert("plink2zarr", bed)),
        (".vcf.gz to store", ours[vcf], convert("vcf2zarr", vcf)),
    ]
    print_ratios(rows, "bio2zarr")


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
        f"\n.vcf.gz without start-up or store: {whole:.2f} CPU s; {some:.2f} for 1% of its sites; "
        f"{inflating:.2f} to decompress it"
    )


def time_downloads(folder: Path, plate: Genotypes) -> None:
    """In 23andMe's layout."""
    folder.mkdir()
    sites = plate.variants[["id", "contig", "position"]]
    ref, alt = plate.variants["ref"], plate.variants["alt"]
    for person in range(KITS):
        calls = plate.calls[:, :][:, person % len(plate.samples)]
        text = (ref.mask(calls > 1, alt) + ref.mask(calls > 0, alt)).mask(calls < 0, "--")
        sites.assign(call=text).to_csv(
            folder / f"{person}.txt", sep="\t", index=False, header=False
        )
    one = time_call(lambda: read_genotypes(folder / "0.txt"), REPEATS)
    each = time_call(lambda: read_genotypes(folder)) / KITS
    print(f"\nA download: {one:.3f} CPU s alone, and {each:.3f} each in a folder of {KITS}")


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
