"""Genotypes out as VCF."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pysam import BGZFile

from pipeline.arrays import Calls, Integers
from pipeline.files import atomic
from pipeline.genotypes.dataset import CONTIGS, UNPHASED, Genotypes
from pipeline.genotypes.masking import LEAST_QUALITY
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import as_text, joined, string_bytes, words

# Level 4 is four times as quick as the default, for a sixth more bytes.
_BGZIP = "wb4"
# Indexed by phase and call, so UNPHASED, ABSENT and MISSING count from the end.
_CALL_TEXT = np.frombuffer(
    b"\t0|0\t0|1\t1|1\t./.\t./.\t0|0\t1|0\t1|1\t./.\t./.\t0/0\t0/1\t1/1\t./.\t./.", np.uint32
).reshape(3, 5)
_DECLARED = {
    "quality": '##FORMAT=<ID=GQ,Number=1,Type=Integer,Description="Genotype quality">',
    "likelihoods": '##FORMAT=<ID=PL,Number=G,Type=Integer,Description="Genotype likelihoods">',
    "end": '##INFO=<ID=END,Number=1,Type=Integer,Description="End of the reference block">',
}
_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")


@dataclass(frozen=True)
class LocalAncestry:
    """The ancestry of each allele of a dataset, as segments that do not overlap.

    Attributes:
        names: The ancestries, in the order of their codes.
        haplotype: Each segment's. Sample `i` has haplotypes `2 * i` and `2 * i + 1`.
        start, stop: Each segment's first row of the variants, and the row after its last.
        code: Each segment's index into `names`.
    """

    names: Sequence[str]
    haplotype: Integers
    start: Integers
    stop: Integers
    code: Integers

    def codes(self, rows: slice, samples: int) -> Integers:
        """Return the codes at these rows, shaped (rows, samples, 2); -1 outside any segment."""
        inside = (self.start < rows.stop) & (self.stop > rows.start)
        changes = np.zeros((rows.stop - rows.start + 1, 2 * samples), np.int16)
        for edges, sign in ((self.start, 1), (self.stop, -1)):
            at = edges[inside].clip(rows.start, rows.stop) - rows.start
            np.add.at(changes, (at, self.haplotype[inside]), sign * (self.code[inside] + 1))
        return changes[:-1].cumsum(axis=0, dtype=np.int16).reshape(-1, samples, 2) - 1


def write_vcf(genotypes: Genotypes, path: Path, ancestry: LocalAncestry | None = None) -> None:
    """Write `genotypes` to `path` in genome order, and bgzipped if it ends in .gz.

    Phase, likelihoods, quality and reference blocks are kept. A masked call is written as missing.
    REF is the dataset's `ref`, which need not be the genome's reference allele.

    With `ancestry`, each call has FLARE's fields `AN1` and `AN2` too. The variants must then be in
    genome order already, and have neither likelihoods nor quality.
    """
    with (
        atomic(path) as draft,
        BGZFile(str(draft), _BGZIP) if path.suffix == ".gz" else draft.open("wb") as file,
    ):
        file.write(_header(genotypes, ancestry).encode())
        for lines in _records(_in_genome_order(genotypes), ancestry):
            file.write(lines)


def _header(genotypes: Genotypes, ancestry: LocalAncestry | None) -> str:
    present = set(genotypes.variants["contig"].unique())
    lines = [
        # FLARE's ANCESTRY line has no ID, which version 4.3 requires.
        f"##fileformat=VCFv{4.2 if ancestry else 4.3}",
        "##source=pipeline",
        *(f"##contig=<ID={contig}>" for contig in CONTIGS if contig in present),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *(
            line
            for name, line in _DECLARED.items()
            if name in {*genotypes.fields, *genotypes.variants}
        ),
        *(_ancestry_header(ancestry.names) if ancestry else ()),
        "\t".join(
            [*_COLUMNS, *genotypes.samples["sample_id"].str.replace(r"[\t\r\n]", "_", regex=True)]
        ),
    ]
    return "\n".join([*lines, ""])


def _ancestry_header(names: Sequence[str]) -> Iterator[str]:
    """Declare `AN1` and `AN2`, and name their codes with the characters that htslib accepts."""
    for number, which in enumerate(("first", "second"), start=1):
        description = f"Ancestry of {which} haplotype"
        yield f'##FORMAT=<ID=AN{number},Number=1,Type=Integer,Description="{description}">'
    keys: dict[str, int] = {}
    for code, name in enumerate(names):
        key = re.sub(r"[^0-9A-Za-z]|^(?=[0-9])", "_", name)
        while key in keys or key == "ID":
            key += f".{code}"
        keys[key] = code
    yield f"##ANCESTRY=<{','.join(f'{key}={code}' for key, code in keys.items())}>"


def _in_genome_order(genotypes: Genotypes) -> Genotypes:
    variants = genotypes.variants
    order = np.lexsort((variants["position"], contig_numbers(variants["contig"])))
    if (np.diff(order) > 0).all():
        return genotypes
    return genotypes.at(order)


def _records(genotypes: Genotypes, ancestry: LocalAncestry | None) -> Iterator[bytes]:
    keys = (
        "GT" + ":GQ" * ("quality" in genotypes.fields) + ":PL" * ("likelihoods" in genotypes.fields)
    )
    cells: Iterable[object]
    for rows, calls in genotypes.blocks():
        sites = genotypes.variants.iloc[rows]
        alts, info = words(sites["alt"], "."), as_text(["."] * len(sites))
        if "end" in sites:
            blocks = sites["end"].to_numpy() > 0
            alts = pc.if_else(blocks, "<*>", alts)
            info = pc.if_else(blocks, joined([["END"] * len(sites), sites["end"]], "="), info)
        columns = [sites["contig"], sites["position"], words(sites["id"], ".")]
        columns += [words(sites["ref"], "N"), alts, [".\t."] * len(sites), info]
        fixed = joined(columns, "\t").cast(pa.large_binary()).to_pylist()
        phase = UNPHASED if genotypes.phase is None else genotypes.phase[rows, :]
        text = np.ascontiguousarray(_CALL_TEXT[phase, calls])
        if ancestry:
            keys, cells = "GT:AN1:AN2", _with_ancestry(ancestry, rows, text)
        else:
            cells = text if keys == "GT" else _with_evidence(genotypes, rows, calls, text)
        line = b"%s\t" + keys.encode() + b"%s\n"
        yield b"".join(line % record for record in zip(fixed, cells, strict=True))


def _with_ancestry(ancestry: LocalAncestry, rows: slice, text: Integers) -> list[bytes]:
    """Each row's cells with AN1 and AN2. Codes are padded with zero bytes, which are then cut."""
    labels = np.array([*(f":{code}" for code in range(len(ancestry.names))), ":."], "S")
    parts = text[..., None], labels[ancestry.codes(rows, text.shape[1])]
    cells = np.concatenate([part.view(np.uint8) for part in parts], axis=2)
    return [row.tobytes().replace(b"\0", b"") for row in cells]


def _with_evidence(genotypes: Genotypes, rows: slice, calls: Calls, text: Integers) -> list[bytes]:
    """Each row's cells with GQ and PL.

    An imputed call can be sound at a quality at which one from reads is masked. It goes without.
    """
    parts, stated = [as_text(pa.array(text.view("S4").ravel()))], np.ones(calls.size, bool)
    if genotypes.quality is not None:
        quality = genotypes.quality[rows, :].ravel()
        stated = (calls.ravel() < 0) | (quality >= LEAST_QUALITY) | (quality < 0)
        parts.append(pc.if_else(stated & (quality >= 0), as_text(quality), "."))
    if genotypes.likelihoods is not None:
        triples = genotypes.likelihoods[rows, :].reshape(-1, 3)
        parts.append(pc.if_else(stated & triples.any(axis=1), joined(list(triples.T), ","), "."))
    data, bounds = string_bytes(joined(parts, ":"))
    return [data[start:stop].tobytes() for start, stop in pairwise(bounds[:: calls.shape[1]])]
