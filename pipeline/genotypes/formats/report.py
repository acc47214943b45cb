"""GenomeStudio Final Reports, standard or matrix, whole or split into a file per sample."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.errors import InputError
from pipeline.genotypes.alleles import Letters
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.headers import first_lines
from pipeline.genotypes.formats.manifest import Manifest, apply_manifest
from pipeline.genotypes.formats.report_header import ReportHeader, report_header
from pipeline.genotypes.formats.report_rows import Body, read_rows, unplaced_sites
from pipeline.genotypes.formats.spelled import count_masks, masks_of_genotypes
from pipeline.genotypes.formats.text import line_blocks
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import sample_table, site_table


def read_reports(paths: Sequence[Path], manifest: Manifest | None) -> Iterator[Genotypes]:
    """Read each file, and after the last, refuse any that holds less than its header counts.

    Fewer SNPs are no truncation if several samples or files have the same number: the report was
    filtered. Fewer samples are none if the report was split and the other files make up the count,
    or if only some of its numbered files were asked for.
    """
    few_snps: list[tuple[Path, int, int]] = []
    few_samples: list[tuple[Path, int, int]] = []
    for path in paths:
        header, body, strand = _read(path, manifest)
        if body.fewest_rows < header.snps and not body.repeats_order:
            few_snps.append((path, body.fewest_rows, header.snps))
        if len(body.ids) < header.samples and header.files <= len(paths):
            few_samples.append((path, len(body.ids), header.samples))
        genotypes = count_masks(body.sites, sample_table(path, body.ids), body.masks)
        if manifest:
            genotypes = apply_manifest(path, genotypes, manifest, strand)
        elif strand == "ab" or (strand is None and Letters.of(genotypes.variants).are_a_and_b):
            raise InputError(
                f"{path}: has only A/B alleles; name the array's manifest CSV as `manifest`, or "
                "export the Plus alleles"
            )
        yield genotypes

    filtered = len(few_snps) == len(paths) > 1 and len({found for _, found, _ in few_snps}) == 1
    if few_snps and not filtered:
        raise _truncated(*few_snps[0], "SNPs")
    if few_samples and sum(found for _, found, _ in few_samples) < few_samples[0][2]:
        raise _truncated(*few_samples[0], "samples")


def _truncated(path: Path, found: int, declared: int, things: str) -> InputError:
    return InputError(
        f"{path}: is truncated, with {found:,} of the {declared:,} {things} that its header "
        "counts; copy it again, or correct the header if it was cut on purpose"
    )


def _read(path: Path, manifest: Manifest | None) -> tuple[ReportHeader, Body, str | None]:
    """The header, the calls, and their strand if the report names it."""
    header = report_header(first_lines(path))
    if header and header.is_matrix:
        return header, _read_matrix(path, header), None
    if not header or not (columns := header.allele_columns()):
        raise InputError(
            f"{path}: is truncated, or lacks SNP Name and a pair of allele columns below [Data]; "
            "export the report again with them"
        )
    strand = next(iter(columns))
    if strand != "plus" and "ab" in columns and manifest and manifest.gives_plus_strand:
        strand = "ab"
    return header, read_rows(path, header, columns[strand]), strand


def _read_matrix(path: Path, header: ReportHeader) -> Body:
    """A row per SNP and a column per sample, or two where the scores have columns of their own."""
    ids = [name for name in header.names[1:] if name]
    step = 2 if header.layout.width == 1 + 2 * len(ids) else 1
    fits = header.layout.width in (1 + step * len(ids), len(header.names))
    if not fits or "\N{REPLACEMENT CHARACTER}" in "".join(ids):
        raise InputError(
            f"{path}, line {header.lines}: does not name one sample per column in UTF-8; "
            "export the report again"
        )
    parts, masks, count = [], bytearray(), 0
    sample_table(path, ids if step == 2 else header.names[1 : 1 + len(ids)])
    for block in line_blocks(path, header.lines):
        names, *columns = block.columns(header.layout, [0, *range(1, 1 + step * len(ids), step)])
        calls = [masks_of_genotypes(block, column, haploid=False) for column in columns]
        masks += np.stack(calls, axis=1).tobytes()
        parts.append(unplaced_sites(names))
        count += len(names)
        check_size(path, variants=count, samples=len(ids), in_memory=True)
    return Body(site_table(parts), ids, np.frombuffer(masks, np.uint8).reshape(count, -1), count)
