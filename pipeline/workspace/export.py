"""A workspace's plates and results in other programs' formats."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.codes import Source, Status
from pipeline.errors import UsageError
from pipeline.files import new_files
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.pool import pool
from pipeline.genotypes.store import open_store
from pipeline.relatedness.estimators import THIRD_DEGREE
from pipeline.relatedness.relationships import Relationship
from pipeline.relatedness.unrelated import families, people_to_remove
from pipeline.results import read_result_table
from pipeline.tables import write_table
from pipeline.workspace.current import current_results
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger
from pipeline.workspace.ledger.outcomes import Outcome
from pipeline.workspace.lookup import batch_results, results_folder, stored_plate

log = logging.getLogger(__name__)


def export_plate(
    workspace: Path | str, name: str, output: Path | str, *, include_failed: bool = False
) -> list[Path]:
    """Write the genotypes and sexes of a stored plate's samples that passed, as PLINK or VCF.

    Args:
        workspace: The workspace's folder.
        name: The plate's. If several were submitted under it, the newest is meant.
        output: A new file, whose ending chooses the format: `.bed`, `.vcf` or `.vcf.gz`.
        include_failed: Write every sample, whatever its status.

    Returns:
        The files written, which only their owner can read. A VCF has its sexes in a table.

    Example:
        bed, bim, fam = export_plate("workspace", "P001", "P001.bed")
    """
    genotypes = stored_plate(workspace, name)
    if genotypes.samples.empty:
        raise UsageError(
            f"everyone on plate {name} has been forgotten, so it has nothing to export"
        )
    with open_ledger(Workspace.open(workspace)) as ledger:
        outcomes = ledger.outcomes.of_plate(ledger.plates.newest(name))
    genotypes = _with_sexes(genotypes, outcomes)
    if not include_failed:
        passed = genotypes.samples["sample_id"].isin([o.sample_id for o in outcomes if o.current])
        if not passed.any():
            raise UsageError(f"no sample of plate {name} has passed; --include-failed writes all")
        if not passed.all():
            log.info("Samples left out, as they have not passed: %d", (~passed).sum())
            genotypes = genotypes.select(np.flatnonzero(passed))
    return _write_genotypes(lambda _: genotypes, Path(output))


def export_genotypes(
    workspace: Path | str, batch: str, output: Path | str, *, unrelated: bool = False
) -> list[Path]:
    """Write the genotypes and sexes of a batch's samples that passed, with its plates merged.

    An ID that is on several plates is written once, from the assay with the best call rate.

    Args:
        workspace, output: As for `export_plate`.
        batch: The batch's name.
        unrelated: Leave out the fewest people so that no pair is of the third degree or closer.

    Returns:
        The files written, as for `export_plate`.

    Example:
        bed, bim, fam = export_genotypes("workspace", "night-1", "cohort.bed", unrelated=True)
    """
    folder, opened = results_folder(workspace, batch), Workspace.open(workspace)
    people = passed_samples(opened, batch)
    if unrelated:
        people = _unrelated(people, read_result_table(folder, "relatives"))
    by_plate: dict[str, list[Outcome]] = {}
    for person in people:
        by_plate.setdefault(person.digest, []).append(person)
    plates = [
        _with_sexes(open_store(opened.store(digest)), own).named(o.sample_id for o in own)
        for digest, own in by_plate.items()
    ]
    return _write_genotypes(lambda scratch: pool(plates, scratch), Path(output))


def passed_samples(workspace: Workspace, batch: str) -> list[Outcome]:
    """Return a batch's samples that passed: for each ID, the assay with the best call rate.

    If that one has no reported sex, it takes another assay's.
    """
    with open_ledger(workspace) as ledger:
        outcomes = ledger.outcomes.of_batch(ledger.batches.get(batch).id)
    estimated = [outcome for outcome in outcomes if outcome.passed]
    ranked = sorted(estimated, key=lambda outcome: outcome.call_rate or 0)
    best = {outcome.sample_id: outcome for outcome in ranked}
    sexes = {outcome.sample_id: outcome.reported_sex for outcome in ranked if outcome.reported_sex}
    people = [
        outcome._replace(reported_sex=sexes.get(outcome.sample_id, outcome.reported_sex))
        for outcome in estimated
        if best[outcome.sample_id] is outcome
    ]
    if not people:
        raise UsageError(f"no sample of batch {batch} has passed, so it has nothing to export")
    if failed := len(outcomes) - len(estimated):
        log.info("Samples left out, as they have not passed: %d", failed)
    return people


def _unrelated(people: Sequence[Outcome], relatives: pd.DataFrame) -> list[Outcome]:
    """Of equally large sets, that with the best call rates."""
    relatives = relatives[relatives["other_source"] != Source.PANEL]
    close = relatives["kinship"] >= THIRD_DEGREE
    relatives = relatives[close | (relatives["relationship"] == Relationship.THIRD_DEGREE)]
    ids = pd.concat([relatives["sample_id"], relatives["other_id"]])
    numbers = pd.Index([*dict.fromkeys([*(person.sample_id for person in people), *ids])])
    listed = numbers.get_indexer(ids).reshape(2, -1).T
    # A sample is listed with only a few of its copies.
    copies = families(listed[relatives["relationship"] == Relationship.DUPLICATE].tolist())
    pairs = [*listed.tolist(), *(pair for same in copies for pair in combinations(same, 2))]
    among = [(a, b) for a, b in pairs if a != b and max(a, b) < len(people)]
    removed = people_to_remove(among, [person.call_rate or 0 for person in people])
    log.info("Samples left out as relatives: %d", len(removed))
    return [person for row, person in enumerate(people) if row not in removed]


def _with_sexes(genotypes: Genotypes, outcomes: Sequence[Outcome]) -> Genotypes:
    """The sex that was last reported, by a sample sheet or else by the file."""
    samples = genotypes.samples
    reported = samples["sample_id"].map({o.sample_id: o.reported_sex for o in outcomes})
    return replace(genotypes, samples=samples.assign(sex=reported.combine_first(samples["sex"])))


def _write_genotypes(prepare: Callable[[Path], Genotypes], output: Path) -> list[Path]:
    """`prepare` is given a scratch folder, once the names are known to be free."""
    if output.suffix == ".bed":
        names = [output.with_suffix(ending).name for ending in (".bed", ".bim", ".fam")]
        with new_files(output.parent, names) as draft:
            write_plink(prepare(draft), draft / output.stem)
    elif output.name.endswith((".vcf", ".vcf.gz")):
        names = [output.name, f"{output.name}.samples.tsv"]
        with new_files(output.parent, names) as draft:
            write_vcf(genotypes := prepare(draft), draft / names[0])
            write_table(genotypes.samples[["sample_id", "sex"]], draft / names[1])
    else:
        raise UsageError(f"{output}: end the name with .bed, .vcf or .vcf.gz to choose the format")
    return [output.with_name(name) for name in names]


@dataclass(frozen=True)
class ResultsExport:
    """The file that `export_results` wrote, its number of rows, and the next export's `since`."""

    files: list[Path]
    people: int
    as_of: str


def export_results(
    workspace: Path | str, output: Path | str, since: datetime | str | None = None
) -> ResultsExport:
    """Write `current_results` to a new file.

    Args:
        workspace, since: As for `current_results`.
        output: Its ending chooses the format: `.tsv`, `.json` or `.parquet`.

    Example:
        first = export_results("workspace", "everyone.parquet")
        export_results("workspace", "changes.json", since=first.as_of)
    """
    output = Path(output)
    if (kind := output.suffix.lower()) not in (".tsv", ".json", ".parquet"):
        raise UsageError(
            f"{output}: end the name with .tsv, .json or .parquet to choose the format"
        )
    with new_files(output.parent, [output.name]) as draft:
        current, path = current_results(workspace, since), draft / output.name
        if kind == ".tsv":
            write_table(current.people, path)
        elif kind == ".json":
            rows = current.people.to_json(orient="records", force_ascii=False)
            text = f'{{"as_of":{json.dumps(current.as_of)},"people":{rows}}}\n'
            path.write_text(text, encoding="utf-8")
        else:
            current.people.attrs["as_of"] = current.as_of
            current.people.to_parquet(path, index=False)
    return ResultsExport([output], len(current.people), current.as_of)


def export_ancestry(workspace: Path | str, batch: str, output: Path | str) -> list[Path]:
    """Write a batch's estimates in ADMIXTURE's .Q layout, less any that have been withdrawn.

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
    with open_ledger(Workspace.open(workspace)) as ledger:
        outcomes = ledger.outcomes.of_batch(ledger.batches.get(batch).id)
    withdrawn = {(o.sample_id, o.plate) for o in outcomes if o.status == Status.RECOLLECT}
    assays = zip(ancestry["sample_id"].values, ancestry["plate"].values, strict=True)
    ancestry = ancestry.isel(sample=np.flatnonzero([one not in withdrawn for one in assays]))
    stem = output.name.removesuffix(".Q")
    names = [f"{stem}.Q", f"{stem}.samples.tsv", f"{stem}.regions.tsv"]
    rows = {name: ancestry[name].to_numpy() for name in ("sample_id", "plate")}
    columns = {"region": ancestry["region"], "continent": ancestry["region_continent"]}
    with new_files(output.parent, names) as draft:
        np.savetxt(draft / names[0], ancestry["estimate"].to_numpy(), "%.6f")
        write_table(pd.DataFrame(rows), draft / names[1])
        write_table(pd.DataFrame(columns), draft / names[2])
    return [output.with_name(name) for name in names]
