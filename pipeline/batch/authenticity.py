"""The `authenticity` stage: each study's counts, from a table or from wells, analysed."""

import pandas as pd

from pipeline.authenticity.analysis import analyse
from pipeline.authenticity.studies import COUNTS, count_reactions
from pipeline.batch.plan import Batch
from pipeline.codes import BLANK_ROLES

# A study takes microseconds, so past this many they share tasks.
_MAX_TASKS = 100


def analyse_studies(batch: Batch, samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each study in the batch's table or on its plates, with its counts' `source`.

    A study in both takes the table's counts: adding them could count a reaction twice.
    """
    listed = pd.DataFrame(batch.plan.studies, columns=["study", *COUNTS])
    on_plates = set(samples["study"]) - set(listed["study"]) - {""}
    counted = [_count_wells(batch, study) for study in sorted(on_plates)]
    counts = pd.concat([listed.assign(source="studies table"), *counted], ignore_index=True)
    counts = counts.astype(dict.fromkeys(COUNTS, int))
    level, step = batch.plan.settings.authenticity.level, len(counts) // _MAX_TASKS + 1
    jobs = [counts[start : start + step] for start in range(0, len(counts), step)]
    analysed = batch.stages.map("authenticity", analyse, jobs, level) or [analyse(counts, level)]
    return pd.concat(analysed, ignore_index=True).assign(source=counts["source"])


def _count_wells(batch: Batch, study: str) -> pd.DataFrame:
    """Add up a study's wells over every plate of the workspace."""
    wells = pd.DataFrame(map(vars, batch.ledger.samples.of_study(study, batch.id)))
    # A plate that was estimated again, renamed or corrected counts once, as last seen.
    wells = wells.drop_duplicates(["digest", "sample_id"], keep="last")
    wells = wells.drop_duplicates(["plate", "sample_id"], keep="last")
    wells = wells[(wells["study"] == study) & (wells["role"] != "control")]
    threshold = batch.plan.settings.authenticity.positive_call_rate
    stated = wells["positive"].astype("boolean")
    reactions = wells.assign(
        role=wells["role"].where(wells["role"].isin(BLANK_ROLES), "ancient"),
        positive=stated.fillna(wells["call_rate"] >= threshold).astype(bool),
    )
    source = f"wells of {', '.join(wells['plate'].unique())}"
    if unstated := stated.isna().sum():
        source += f"; {unstated} judged positive or not by a call rate of at least {threshold:g}"
    return count_reactions(reactions).assign(source=source)
