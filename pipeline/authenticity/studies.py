"""Studies' counts, read from either layout of table or tallied from reactions."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from pipeline.authenticity.analysis import COUNTS, TALLIES, check_counts
from pipeline.errors import InputError, MissingColumnError, UsageError, as_configuration
from pipeline.tables import Table, read_table

_ALIASES = dict.fromkeys(("extract", "extract_id", "extraction"), "extraction_id")
_ROLES = {"sample": "ancient"} | {role: role for role in TALLIES}


def read_studies(path: Path | str) -> pd.DataFrame:
    """`study` and `COUNTS`, from a table with a row per study or a row per reaction.

    A study's counts are all that there is to analyse, so any fault is a UsageError.
    """
    with as_configuration():
        table, read = _open(Path(path))
        if table.rows.empty:
            raise InputError(f"{path}: no studies; add rows below the header")
        studies = read(table)
    check_counts(studies, lambda row: f"{path}, line {studies.index[row]}", need_samples=True)
    return studies.astype(dict.fromkeys(COUNTS, int)).reset_index(drop=True)


def count_reactions(reactions: pd.DataFrame) -> pd.DataFrame:
    """`study` and `COUNTS`, in order of first appearance, under `REPEAT_RULE`.

    `reactions` has `study`, `role`, `positive` and `extraction_id`; a reaction with no
    `extraction_id` is an extraction of its own. The rule is lopsided on purpose. Were one positive
    enough for a sample, amplifying samples more often than blanks would turn contamination into
    evidence; were only the first amplification kept, sorting the table would change the result.
    """
    role = reactions["role"].map(_ROLES)
    if role.isna().any():
        unknown = reactions["role"][role.isna()].iloc[0]
        raise UsageError(f"a study has the role {unknown!r}; write one of {', '.join(_ROLES)}")
    tubes = reactions.assign(role=role, positive=reactions["positive"].astype(float))
    repeatable = (tubes["extraction_id"].fillna("") != "") & (role != "pcr_blank")
    extracts = tubes[repeatable].groupby(["study", "role", "extraction_id"], as_index=False)
    units = pd.concat([tubes[~repeatable], extracts["positive"].mean()], ignore_index=True)
    positive = units["positive"] > 0.5 * (units["role"] == "ancient")

    tallies = {}
    for name, (total, positives) in TALLIES.items():
        tallies[total] = units["role"] == name
        tallies[positives] = tallies[total] & positive
    counts = pd.DataFrame(tallies).groupby(units["study"]).sum().astype(int)
    return counts.reindex(pd.Index(reactions["study"].unique(), name="study")).reset_index()


def _open(path: Path) -> tuple[Table, Callable[[Table], pd.DataFrame]]:
    """The table, under whichever layout its header has, and that layout's reader."""
    faults = []
    for required, optional, read in (
        (COUNTS[:4], COUNTS[4:], _from_totals),
        (("role", "positive"), ("extraction_id",), _from_reactions),
    ):
        try:
            return read_table(path, ("study", *required), optional, _ALIASES), read
        except MissingColumnError as error:
            faults.append(str(error).removeprefix(f"{path}: ").partition(";")[0])
    raise InputError(
        f"{path}: for a row per study, there is {faults[0]}; for a row per reaction, {faults[1]}; "
        "complete the header row"
    )


def _from_totals(table: Table) -> pd.DataFrame:
    counts = pd.DataFrame({column: table.numbers(column, whole=True) for column in COUNTS})
    # Empty cells mean "none run" for PCR blanks alone; empty positives are never taken as clean.
    pcr = list(TALLIES["pcr_blank"])
    counts.loc[(counts[pcr].fillna(0) == 0).all(axis=1), pcr] = 0
    study = table.unique("study").str.normalize("NFC")
    # A spreadsheet's last row may add up the others. It is no experiment.
    totalled = study.iloc[-1].casefold().rstrip(":") in ("total", "totals", "grand total", "sum")
    if totalled and counts.iloc[-1].equals(counts.iloc[:-1].sum()) and len(counts) > 1:
        counts = counts.iloc[:-1]
    return counts.assign(study=study)[["study", *COUNTS]]


def _from_reactions(table: Table) -> pd.DataFrame:
    """Counts indexed by the first line of each study."""
    study = table.names("study")
    table.refuse(study == "", "study", "fill it in or remove the row")
    role = table.choice("role", {name: name for name in _ROLES})
    table.refuse(role == "", "role", f"write one of {', '.join(_ROLES)}")
    positive = table.flags("positive")
    table.refuse(positive.isna(), "positive", "write yes or no, or remove the row")
    reactions = pd.DataFrame(
        {"study": study, "role": role, "positive": positive.astype(bool)}
    ).assign(extraction_id=table.names("extraction_id", study, role))
    return count_reactions(reactions).set_axis(study.drop_duplicates().index)
