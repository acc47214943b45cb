"""The stages' findings as result tables, and their provenance."""

import platform
from collections import Counter
from dataclasses import asdict
from typing import Any

import pandas as pd

from pipeline import __version__
from pipeline.batch.plan import Batch
from pipeline.execution.checkpoint import CODE_DIGEST, library_versions
from pipeline.files import file_stem
from pipeline.workspace.ledger.database import now

SAMPLE_COLUMNS = [
    *("sample_id", "plate", "status", "reasons", "call_rate", "heterozygosity", "reported_sex"),
    *("inferred_sex", "snps_used", "run", "excluded_references", "well", "role", "study"),
    *("cleared", "note", "duplicate_check", "pseudo_haploid", "x_heterozygosity", "y_call_rate"),
    *("heterozygosity_excess", "panel_agreement", "misaligned_share", "page"),
]
PLATE_COLUMNS = ["plate", "status", "reasons", "note", "samples"]
_PAIR = ["sample_id", "plate", "other_id", "other_plate", "other_source"]
RELATIVE_COLUMNS = [*_PAIR, "kinship", "ibd1", "ibd2", "relationship"]
REPLICATE_COLUMNS = [*_PAIR, "snps", "concordance"]


def samples_table(samples: pd.DataFrame, kinship: pd.DataFrame) -> pd.DataFrame:
    in_panel = kinship[kinship["reference"] != ""]
    excluded = in_panel.groupby("first")["reference"].agg(";".join).reindex(samples.index)
    estimated = samples["status"] == "estimated"
    # A control is on every plate, and each of its assays has a page.
    repeated = samples["sample_id"].duplicated(keep=False)
    plate = ("@" + samples["plate"].map(file_stem)).where(repeated, "")
    return samples.assign(
        excluded_references=excluded.where(estimated).fillna(""),
        page=("reports/" + samples["sample_id"].map(file_stem) + plate + ".html").where(
            estimated, ""
        ),
    )[SAMPLE_COLUMNS]


def plates_table(plates: pd.DataFrame, failures: dict[str, str]) -> pd.DataFrame:
    failed = [(name, "failed", cause, "", 0) for name, cause in failures.items()]
    rows = [*plates.reindex(columns=PLATE_COLUMNS).itertuples(index=False), *failed]
    return pd.DataFrame(rows, columns=PLATE_COLUMNS)


def relatives_table(
    samples: pd.DataFrame, kinship: pd.DataFrame, matches: pd.DataFrame
) -> pd.DataFrame:
    """Related pairs, and the duplicates that only fingerprints show. Replicates are neither."""
    # DNA in a blank, or mixed into a sample, is not evidence of a relative.
    tainted = (samples["status"] == "blank") | samples["reasons"].str.contains("heterozygosity")
    in_batch = kinship["reference"] == ""
    first = samples.loc[kinship["first"]].set_axis(kinship.index)
    second = samples.reindex(kinship["second"].where(in_batch, -1)).set_axis(kinship.index)
    pairs = kinship.assign(
        sample_id=first["sample_id"],
        plate=first["plate"],
        other_id=second["sample_id"].fillna(kinship["reference"]),
        other_plate=second["plate"].fillna(""),
        other_source=in_batch.map({True: "batch", False: "panel"}),
    )
    replicate = (pairs["sample_id"] == pairs["other_id"]) & (pairs["relationship"] == "duplicate")
    involved = pairs[["first", "second"]].isin(samples.index[tainted])
    pairs = pairs[~(involved["first"] | (in_batch & (replicate | involved["second"])))]

    copies = _once(matches[matches["same_genome"] & (matches["sample_id"] != matches["other_id"])])
    copies = copies.assign(kinship=0.5, ibd1=0.0, ibd2=1.0, relationship="duplicate")
    together = pd.concat([pairs[RELATIVE_COLUMNS], copies[RELATIVE_COLUMNS]], ignore_index=True)
    return together.drop_duplicates(_PAIR, ignore_index=True)


def replicates_table(matches: pd.DataFrame) -> pd.DataFrame:
    """Each assay that repeats an ID and its genome, against the one before it."""
    repeats = matches[matches["same_genome"] & (matches["sample_id"] == matches["other_id"])]
    before = repeats[~repeats["in_batch"] | (repeats["other_row"] < repeats["row"])]
    latest = before.sort_values(["row", "other_row"], kind="stable").groupby("row").tail(1)
    return _with_source(latest)[REPLICATE_COLUMNS].reset_index(drop=True)


def _once(matches: pd.DataFrame) -> pd.DataFrame:
    """A pair within the batch is found from both sides; keep the first."""
    return _with_source(matches[~matches["in_batch"] | (matches["row"] < matches["other_row"])])


def _with_source(matches: pd.DataFrame) -> pd.DataFrame:
    return matches.assign(other_source=matches["in_batch"].map({True: "batch", False: "earlier"}))


def provenance(batch: Batch, earlier_seconds: dict[str, float]) -> dict[str, Any]:
    """`earlier_seconds` is the time per stage behind the results that these replace."""
    plan = batch.plan
    tables = filter(None, (plan.studies_file, *(plate.sheet for plate in plan.plates)))
    inputs = {str(table.path): table.sha256 for table in tables}
    for plate in plan.plates:
        inputs |= batch.ledger.plates.sources(plate.digest)
    seconds = Counter(earlier_seconds)
    seconds.update(batch.stages.seconds)
    return {
        "batch": batch.name,
        "published": now(),
        "versions": {"pipeline": __version__, "python": platform.python_version()}
        | library_versions(),
        "code_digest": CODE_DIGEST,
        "settings": plan.settings.model_dump(mode="json"),
        "seed": plan.settings.estimate.seed,
        "panel": plan.panel and asdict(plan.panel),
        "plates": {plate.name: plate.digest for plate in plan.plates},
        "input_checksums": inputs,
        "stage_seconds": {stage: round(time, 3) for stage, time in seconds.items()},
    }
