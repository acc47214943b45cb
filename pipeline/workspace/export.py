"""A workspace's plates and results in other programs' formats."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.errors import UsageError
from pipeline.files import new_files
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.tables import write_table
from pipeline.workspace.lookup import batch_results, stored_plate


def export_plate(workspace: Path | str, name: str, output: Path | str) -> list[Path]:
    """Write a stored plate's genotypes, failed samples included, as PLINK or VCF.

    Args:
        workspace: The workspace's folder.
        name: The plate's. If several were submitted under it, the newest is meant.
        output: A new file, whose ending chooses the format: `.bed`, `.vcf` or `.vcf.gz`.

    Returns:
        The files written, which only their owner can read.

    Example:
        bed, bim, fam = export_plate("workspace", "P001", "P001.bed")
    """
    genotypes, output = stored_plate(workspace, name), Path(output)
    if genotypes.samples.empty:
        raise UsageError(
            f"everyone on plate {name} has been forgotten, so it has nothing to export"
        )
    if output.suffix == ".bed":
        names = [output.with_suffix(ending).name for ending in (".bed", ".bim", ".fam")]
        with new_files(output.parent, names) as draft:
            write_plink(genotypes, draft / output.stem)
    elif output.name.endswith((".vcf", ".vcf.gz")):
        names = [output.name]
        with new_files(output.parent, names) as draft:
            write_vcf(genotypes, draft / output.name)
    else:
        raise UsageError(f"{output}: end the name with .bed, .vcf or .vcf.gz to choose the format")
    return [output.with_name(name) for name in names]


def export_ancestry(workspace: Path | str, batch: str, output: Path | str) -> list[Path]:
    """Write a batch's estimates in ADMIXTURE's .Q layout.

    Args:
        workspace: The workspace's folder.
        batch: The batch's name.
        output: A new file, with or without the ending `.Q`.

    Returns:
        The .Q file, and the tables beside it that name its rows and its columns.

    Example:
        q, samples, regions = export_ancestry("workspace", "night-1", "night-1.Q")
    """
    ancestry, output = batch_results(workspace, batch).ancestry, Path(output)
    stem = output.name.removesuffix(".Q")
    names = [f"{stem}.Q", f"{stem}.samples.tsv", f"{stem}.regions.tsv"]
    rows = {name: ancestry[name].to_numpy() for name in ("sample_id", "plate")}
    columns = {"region": ancestry["region"], "continent": ancestry["region_continent"]}
    with new_files(output.parent, names) as draft:
        np.savetxt(draft / names[0], ancestry["estimate"].to_numpy(), "%.6f")
        write_table(pd.DataFrame(rows), draft / names[1])
        write_table(pd.DataFrame(columns), draft / names[2])
    return [output.with_name(name) for name in names]
