"""The `authenticity` stage: each study's counts, from a table or from wells, analysed."""

import pandas as pd

from pipeline.authenticity.analysis import COUNTS, analyse
from pipeline.authenticity.studies import count_reactions
from pipeline.batch.plan import Batch
from pipeline.codes import BLANK_ROLES, Reason, Role

# A study takes microseconds, so past this many they share tasks.
_MAX_TASKS = 100


def analyse_studies(batch: Batch, samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each study in the batch's table or on its plates, with its counts' `source`.

    A study in both takes the table's counts: adding them could count a reaction twice. Whatever a
    table or a sheet says, a blank that gave a human genotype is positive.
    """
    if len(samples):
        samples = _record_wells(batch, samples)
    listed = pd.DataFrame(batch.plan.studies, columns=["study", *COUNTS])
    on_plates = set(samples["study"]) - set(listed["study"]) - {""}
    counted = [_count_wells(batch, study) for study in sorted(on_plates)]
    listed = _with_human_blanks(listed.assign(source="studies table"), samples)
    counts = pd.concat([listed, *counted], ignore_index=True)
    counts = counts.astype(dict.fromkeys(COUNTS, int))
    level, step = batch.plan.settings.authenticity.level, len(counts) // _MAX_TASKS + 1
    jobs = [counts[start : start + step] for start in range(0, len(counts), step)]
    analysed = batch.stages.map("authenticity", analyse, jobs, level) or [analyse(counts, level)]
    return pd.concat(analysed, ignore_index=True).assign(source=counts["source"])


def _record_wells(batch: Batch, samples: pd.DataFrame) -> pd.DataFrame:
    """Enter what later batches need to count these wells.

    A human genotype in a blank that names no study counts against its plate's largest study.
    """
    named = samples[samples["study"] != ""]
    largest = named.groupby("plate")["study"].agg(lambda studies: studies.mode().iloc[0])
    stray = samples["human_blank"] & (samples["study"] == "")
    study = samples["study"].mask(stray, samples["plate"].map(lambda plate: largest.get(plate, "")))
    samples = samples.assign(study=study, call_rate=samples["call_rate"].fillna(0))
    assay, ledger = ["digest", "sample_id"], batch.ledger
    ledger.samples.set_call_rates(batch.id, samples[["call_rate", *assay]].to_numpy())
    ledger.samples.set_positive(
        batch.id, samples[samples["human_blank"]][["study", *assay]].to_numpy()
    )
    return samples


def _with_human_blanks(listed: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """A table's counts, raised to the blanks that gave a human genotype in this batch."""
    if "human_blank" not in samples:
        return listed
    for role in BLANK_ROLES:
        human = samples["study"][samples["human_blank"] & (samples["role"] == role)]
        seen = listed["study"].map(human.value_counts()).fillna(0)
        raised = seen > listed[f"{role}_positives"]
        listed.loc[raised, "source"] = "studies table, and blanks that gave a human genotype"
        for column in (f"{role}s", f"{role}_positives"):
            listed[column] = listed[column].clip(lower=seen)
    return listed


def _count_wells(batch: Batch, study: str) -> pd.DataFrame:
    """Add up a study's wells over every plate of the workspace."""
    wells = pd.DataFrame(map(vars, batch.ledger.samples.of_study(study, batch.id)))
    # A plate that was estimated again, renamed or corrected counts once, as last seen.
    wells = wells.drop_duplicates(["digest", "sample_id"], keep="last")
    wells = wells.drop_duplicates(["plate", "sample_id"], keep="last")
    counted = (wells["role"] != Role.CONTROL) & (wells["reasons"] != Reason.SUPERSEDED)
    wells = wells[(wells["study"] == study) & counted]
    threshold = batch.plan.settings.authenticity.positive_call_rate
    stated = wells["positive"].astype("boolean")
    reactions = wells.assign(
        role=wells["role"].where(wells["role"].isin(BLANK_ROLES), Role.ANCIENT),
        positive=stated.fillna(wells["call_rate"] >= threshold).astype(bool),
    )
    source = f"wells of {', '.join(wells['plate'].unique())}"
    if unstated := stated.isna().sum():
        source += f"; {unstated} judged positive or not by a call rate of at least {threshold:g}"
    return count_reactions(reactions).assign(source=source)
