"""Slow, obvious writers of every format. Each writes into a folder and returns the source."""

import bz2
import gzip
import lzma
import zipfile
from functools import partial

import numpy as np
import pgenlib
import pyarrow as pa
from bed_reader import to_bed
from pysam import VariantFile

from pipeline.genotypes.formats.vcf_export import write_vcf
from tests.genotypes.people import COMPLEMENT, letters

SEX = {"male": 1, "female": 2, "": 0}


def save(path, rows, separator="\t", end="\n"):
    lines = (row if isinstance(row, str) else separator.join(map(str, row)) for row in rows)
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes("".join(line + end for line in lines).encode())
    return path


def compress(path, method):
    """Replace a file with its compressed form."""
    target, content = path.with_name(f"{path.name}.{method}"), path.read_bytes()
    if method == "zip":
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"export/{path.name}", content)
            archive.writestr("__MACOSX/._export", "")
    else:
        packers = {"gz": partial(gzip.compress, mtime=0), "bz2": bz2.compress, "xz": lzma.compress}
        target.write_bytes(packers.get(method, partial(pa.compress, codec="zstd"))(content))
    path.unlink()
    return target


def snps(genotypes):
    return list(genotypes.variants.itertuples())


def people(genotypes):
    return list(genotypes.samples.itertuples())


def bed(genotypes, folder):
    calls = np.where(genotypes.calls < 0, -127, genotypes.calls).astype(np.int8)
    to_bed(folder / "plate.bed", np.ascontiguousarray(calls.T), num_threads=1)
    save(
        folder / "plate.bim",
        [(s.contig, s.id or ".", 0, s.position, s.alt or 0, s.ref or 0) for s in snps(genotypes)],
    )
    save(
        folder / "plate.fam",
        [("F", p.sample_id, 0, 0, SEX[p.sex], -9) for p in people(genotypes)],
        " ",
    )
    return folder / "plate.bed"


def ped(genotypes, folder, between=" "):
    save(folder / "plate.map", [(s.contig, s.id or ".", 0, s.position) for s in snps(genotypes)])
    rows = [
        (
            "F",
            p.sample_id,
            0,
            0,
            SEX[p.sex],
            -9,
            *(between.join(c.replace("-", "0")) for c in calls),
        )
        for p, calls in zip(people(genotypes), zip(*letters(genotypes), strict=True), strict=True)
    ]
    return save(folder / "plate.ped", rows)


def pgen(genotypes, folder):
    variants, samples = genotypes.calls.shape
    with pgenlib.PgenWriter(bytes(folder / "plate.pgen"), samples, variants, False) as writer:
        writer.append_biallelic_batch(
            np.where(genotypes.calls < 0, -9, genotypes.calls).astype(np.int8, order="C")
        )
    sites = [(s.contig, s.position, s.id or ".", s.ref, s.alt) for s in snps(genotypes)]
    save(folder / "plate.pvar", ["##source=test", ("#CHROM", "POS", "ID", "REF", "ALT"), *sites])
    save(
        folder / "plate.psam",
        [("#IID", "SEX"), *((p.sample_id, SEX[p.sex] or "NA") for p in people(genotypes))],
    )
    return folder / "plate.pgen"


def vcf_lines(ids, records):
    """From records of contig, position, ID, REF, ALT and then the calls."""
    return [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids),
        *((*record[:5], ".", ".", ".", "GT", *record[5:]) for record in records),
    ]


def vcf(genotypes, folder, name="plate.vcf"):
    text = ["0/0", "1|0", "1/1", "./1"]
    records = [
        (f"chr{s.contig}", s.position, s.id or ".", s.ref, s.alt, *(text[call] for call in calls))
        for s, calls in zip(snps(genotypes), genotypes.calls, strict=True)
    ]
    return save(folder / name, vcf_lines(genotypes.samples["sample_id"], records))


def eigensoft_hash(names):
    result = 0
    for name in names:
        text = np.frombuffer((name or ".").encode(), np.int8).tolist()
        result = (17 * result ^ sum(c * 23**place for place, c in enumerate(text[::-1]))) % 2**32
    return result


def eigenstrat(genotypes, folder, layout="text"):
    save(
        folder / "plate.snp",
        [
            f"{s.id or '.':>20} {s.contig:>4} 0.0 {s.position:>12} {s.ref} {s.alt}"
            for s in snps(genotypes)
        ],
    )
    save(
        folder / "plate.ind",
        [f"{p.sample_id:>12} {'UMF'[SEX[p.sex]]} Pop" for p in people(genotypes)],
    )
    codes = np.where(genotypes.calls < 0, 3, 2 - genotypes.calls)
    if layout == "text":
        return save(folder / "plate.geno", ["".join("0129"[code] for code in row) for row in codes])
    bits = [
        "".join(f"{code:02b}" for code in row) for row in (codes if layout == "GENO" else codes.T)
    ]
    width = max(-(-len(bits[0]) // 8), 48 if layout == "GENO" else 0)
    hashes = (
        eigensoft_hash(genotypes.samples["sample_id"]),
        eigensoft_hash(genotypes.variants["id"]),
    )
    header = "{} {:7} {:7} {:x} {:x}".format(layout, *codes.shape[::-1], *hashes).encode()
    records = (int(row.ljust(8 * width, "0"), 2).to_bytes(width) for row in bits)
    (folder / "plate.geno").write_bytes(
        header.ljust(width if layout == "GENO" else 48, b"\0") + b"".join(records)
    )
    return folder / "plate.geno"


def report_header(snp_count, sample_count, *more):
    counts = [("Num SNPs", snp_count), ("Total SNPs", snp_count + 9), ("Num Samples", sample_count)]
    return [
        "[Header]",
        ("GSGT Version", "2.0.4"),
        ("Content", "", "array.bpm"),
        *counts,
        *more,
        "[Data]",
    ]


def report_rows(genotypes, strand="Plus", placed=True):
    """The row of column names, and the rest in GenomeStudio's order."""
    names = ("SNP Name", "Sample ID", f"Allele1 - {strand}", f"Allele2 - {strand}", "GC Score")
    calls, sites = letters(genotypes), snps(genotypes)
    rows = [
        (
            s.id or f"probe{row}",
            p.sample_id,
            *calls[row][p.Index],
            0.8,
            *(s.contig, s.position) * placed,
        )
        for p in people(genotypes)
        for row, s in enumerate(sites)
    ]
    return names + ("Chr", "Position") * placed, rows


def report(genotypes, folder, separator="\t", order=None, **columns):
    names, rows = report_rows(genotypes, **columns)
    if order == "snp":
        rows.sort(key=lambda row: row[0])
    elif order == "random":
        rows = [rows[row] for row in np.random.default_rng(0).permutation(len(rows))]
    lines = [*report_header(*genotypes.calls.shape), names, *rows]
    return save(folder / "plate_FinalReport.txt", lines, separator, "\r\n")


def split_report(genotypes, folder):
    for p in people(genotypes):
        names, rows = report_rows(genotypes.select(np.array([p.Index])))
        part = ("File ", f"{p.Index + 1} of {len(genotypes.samples)}")
        header = report_header(*genotypes.calls.shape, part)
        save(folder / f"plate_FinalReport{p.Index + 1}.csv", [*header, names, *rows], ",")
    return folder / "plate_FinalReport*.csv"


def matrix(genotypes, folder, score=""):
    rows = [
        (s.id, *(c + score for c in calls))
        for s, calls in zip(snps(genotypes), letters(genotypes), strict=True)
    ]
    lines = [*report_header(*genotypes.calls.shape), ("", *genotypes.samples["sample_id"]), *rows]
    return save(folder / "matrix.txt", lines)


def axiom(genotypes, folder, spelling="bases", annotated=True):
    """Allele A is `ref`."""
    spell = {
        "bases": lambda s, n: "/".join([s.ref] * (2 - n) + [s.alt] * n) if n >= 0 else "---",
        "codes": lambda s, n: ("AA", "AB", "BB", "NoCall")[n],
        "numbers": lambda s, n: n,
    }[spelling]
    ending = ".CEL" if spelling == "numbers" else ".CEL_call_code"
    more = ("dbSNP_RS_ID", "Chr_id", "Start", "Strand", "Allele_A", "Allele_B", "n_AA") * annotated
    rows = [
        (f"AX-{s.Index}", *(spell(s, n) for n in calls))
        + (s.id or "---", s.contig, s.position, "+", s.ref, s.alt, 1) * annotated
        for s, calls in zip(snps(genotypes), genotypes.calls.tolist(), strict=True)
    ]
    names = ("probeset_id", *(genotypes.samples["sample_id"] + ending), *more)
    return save(folder / "AxiomGT1.calls.txt", ["#%affymetrix-algorithm-name=gt", names, *rows])


def data_table(genotypes, folder, top=True):
    """Allele A is `ref`, and every strand is the plus strand."""
    kinds = ("GType", "Score", "Theta", "Top Alleles")[: 3 + top]
    names = ["Index", "Name", "Chr", "Position", "GenTrain Score"]
    names += ["SNP", "Plus/Minus Strand"] * (not top)
    rows = [names + [f"{p.sample_id}.{kind}" for p in people(genotypes) for kind in kinds]]
    for s, calls, spelled in zip(snps(genotypes), genotypes.calls, letters(genotypes), strict=True):
        rows.append([s.Index, s.id, s.contig, s.position, 0.9])
        rows[-1] += [f"[{s.ref}/{s.alt}]", "+"] * (not top)
        for call, text in zip(calls, spelled, strict=True):
            rows[-1] += (("AA", "AB", "BB", "NC")[call], 0.8, 0.5, text)[: len(kinds)]
    return save(folder / "Full Data Table.txt", rows, end="\r\n")


def beagle(genotypes, folder):
    values = ["1 0.000001 0", "0 1.000000 0", "0 1e-05 0.99999", "0.333333 0.333333 0.333333"]
    rows = [
        (
            f"chr{s.contig}_{s.position}",
            *map("ACGT".index, s.ref + s.alt),
            *(values[n] for n in row),
        )
        for s, row in zip(snps(genotypes), genotypes.calls, strict=True)
    ]
    names = ("marker", "allele1", "allele2", *genotypes.samples["sample_id"].repeat(3))
    return save(folder / "plate.beagle", [names, *rows])


def download(person, folder, vendor="23andme"):
    rows = [
        (s.id or "i1", s.contig, s.position, c)
        for s, (c,) in zip(snps(person), letters(person), strict=True)
    ]
    name = person.samples["sample_id"][0]
    if vendor == "23andme":
        header = ["# This data file generated by 23andMe", "# rsid\tchromosome\tposition\tgenotype"]
        return save(folder / f"{name}.txt", [*header, *rows])
    if vendor == "ancestry":
        header = ["#AncestryDNA raw data download", "rsid\tchromosome\tposition\tallele1\tallele2"]
        rows = [(*row[:3], *row[3].replace("-", "0")) for row in rows]
        return save(folder / f"{name}.txt", [*header, *rows], end="\r\n")
    rows = [[f'"{cell}"' for cell in row] for row in rows]
    return save(folder / f"{name}.csv", ["RSID,CHROMOSOME,POSITION,RESULT", *rows], ",")


def downloads(genotypes, folder):
    for p in people(genotypes):
        vendor = ("23andme", "ancestry", "myheritage")[p.Index % 3]
        download(genotypes.select(np.array([p.Index])), folder, vendor)
    return folder


def manifest(variants, path, seed=0):
    """Write one; return where `ref` is allele A, and where Design and Top are the minus strand."""
    rng = np.random.default_rng(seed)
    minus, bottom, ref_first = rng.random((3, len(variants))) < 0.5
    rows = ["Illumina, Inc.", "[Heading]", ("Loci Count ", len(variants)), "[Assay]"]
    rows += [("IlmnID", "Name", "IlmnStrand", "SNP", "Chr", "MapInfo", "SourceStrand", "RefStrand")]
    for row, s in enumerate(variants.itertuples()):
        pair = f"[{s.ref}/{s.alt}]" if ref_first[row] else f"[{s.alt}/{s.ref}]"
        design = pair.translate(COMPLEMENT) if minus[row] else pair
        strands = "BOT" if bottom[row] else "TOP", "-" if minus[row] else "+"
        rows.append(
            (f"{s.id}-1", s.id, strands[0], design, s.contig, s.position, "TOP", strands[1])
        )
    save(path, [*rows, "[Controls]", ("0027630314", "Staining", "Red")], ",")
    return ref_first, minus, minus ^ bottom


WRITERS = {
    "bed": bed,
    "ped": ped,
    "compound ped": partial(ped, between=""),
    "pgen": pgen,
    "vcf": vcf,
    "eigenstrat": eigenstrat,
    "packed eigenstrat": partial(eigenstrat, layout="GENO"),
    "transposed eigenstrat": partial(eigenstrat, layout="TGENO"),
    "report": report,
    "report without positions": partial(report, separator=",", placed=False),
    "report by SNP": partial(report, order="snp"),
    "shuffled report": partial(report, order="random"),
    "split report": split_report,
    "matrix": matrix,
    "matrix with scores": partial(matrix, score="|0.93"),
    "matrix with score columns": partial(matrix, score="\t0.93"),
    "downloads": downloads,
    "axiom": axiom,
    "axiom codes": partial(axiom, spelling="codes"),
    "axiom numbers": partial(axiom, spelling="numbers"),
    "data table": data_table,
    "data table of A and B": partial(data_table, top=False),
    "beagle": beagle,
}


def bcf(genotypes, path):
    """Our VCF, converted by htslib."""
    write_vcf(genotypes, text := path.with_suffix(".text"))
    with VariantFile(text) as reader, VariantFile(path, "wb", header=reader.header) as writer:
        for record in reader:
            writer.write(record)
    text.unlink()
    return path
