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
    """Write a stored plate as PLINK or VCF, as `output` ends: `.bed`, `.vcf` or `.vcf.gz`."""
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
    """Write a batch's estimates as a .Q file, and beside it the names of its rows and columns."""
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
