"""The evidence behind the verdicts: QC plots, relatives and runs."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup

from pipeline.qc.sex import FEMALE, MALE
from pipeline.reports import blocks
from pipeline.reports.axes import Axis, short_percent
from pipeline.reports.colours import ACCENT, ALERT, HUES, NEUTRAL
from pipeline.reports.markup import Content, Format, counted, listed
from pipeline.reports.plots import Limit, Points, scatter
from pipeline.results import BatchResults

_SHORT_TABLE = 12
_SHARING = dict.fromkeys(("Kinship", "IBD1", "IBD2"), ".3f")
_PAIRS = {
    "sample_id": "Sample",
    "plate": "Plate",
    "other_id": "Other",
    "other_plate": "Found in",
    "relationship": "Relationship",
    "kinship": "Kinship",
    "ibd1": "IBD1",
    "ibd2": "IBD2",
    "snps": "SNPs compared",
    "concordance": "Concordance",
}


def sample_plots(samples: pd.DataFrame, limits: Mapping[str, float]) -> Content:
    samples = samples[samples["status"] != "blank"]
    if samples.empty:
        return None
    return blocks.columns(_call_rates(samples, limits["call_rate"]), _sexes(samples, limits))


def _call_rates(samples: pd.DataFrame, limit: float) -> Markup:
    # Sparse by nature, these would squeeze everyone else into a corner.
    exempt = samples["pseudo_haploid"].astype(bool) | (samples["role"] == "ancient")
    exempt &= not exempt.all()
    rows = samples[~exempt].assign(x=samples["call_rate"], y=samples["heterozygosity"])
    low, mixed = (rows["reasons"].str.contains(code) for code in ("call_rate", "heterozygosity"))
    series = [
        _points("Within limits", rows[~low & ~mixed], ACCENT),
        Points("Low call rate", *_xy(rows[low]), ALERT, "cross", _titles(rows[low])),
        Points("Too heterozygous", *_xy(rows[mixed]), ALERT, "ring", _titles(rows[mixed])),
    ]
    floor = limit - max(1 - limit, 0.01) / 2
    x = Axis.around("Call rate", [*rows["x"].clip(floor), limit, 1], short_percent, margin=0.03)
    y = Axis.around("Heterozygosity", rows["y"])
    caption = (
        f"{low.sum():,} under the dashed limit of {short_percent(limit)}; "
        f"{mixed.sum():,} too heterozygous for their ancestry."
    )
    if (rows["x"] < x.low).any():
        caption += " The lowest call rates are drawn at the edge."
    if exempt.any():
        caption += f" Leaves out {counted(exempt.sum(), 'ancient or pseudo-haploid sample')}."
    plot = scatter(series, x, y, caption, [Limit("x", limit)])
    return blocks.figure("Call rate and heterozygosity", plot, caption=caption)


def _sexes(samples: pd.DataFrame, limits: Mapping[str, float]) -> Markup:
    ratio = samples["x_heterozygosity"] / samples["heterozygosity"].replace(0, np.nan)
    if ratio.isna().all():
        return blocks.figure(
            "Sex check", caption="Not made: these samples have too few calls on X."
        )
    if samples["y_call_rate"].notna().any():
        up, y = samples["y_call_rate"].fillna(0), Axis("Y call rate", -0.05, 1.05)
    else:
        up, y = samples["call_rate"], Axis.around("Call rate", samples["call_rate"], short_percent)
    rows = samples.assign(x=ratio, y=up)
    reported, conflicts = rows["reported_sex"], rows[rows["reasons"].str.contains("sex_mismatch")]
    series = [
        _points("Not reported", rows[~reported.isin([FEMALE, MALE])], NEUTRAL),
        _points("Reported female", rows[reported == FEMALE], HUES[0]),
        Points("Reported male", *_xy(rows[reported == MALE]), ACCENT, "square"),
        Points("Conflict", *_xy(conflicts), ALERT, "ring", _titles(conflicts)),
    ]
    x = Axis.around("X heterozygosity over autosomal", [*ratio, 0, 1])
    rules = [Limit("x", limits[f"{sex}_x_ratio"]) for sex in (MALE, FEMALE)]
    caption = (
        f"{counted(len(conflicts), 'conflict')} between reported and inferred sex. "
        "Left of the dashed lines is one X chromosome, and right of them two."
    )
    return blocks.figure("Sex check", scatter(series, x, y, caption, rules), caption=caption)


def _points(name: str, rows: pd.DataFrame, colour: str) -> Points:
    return Points(name, *_xy(rows), colour)


def _xy(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return rows["x"], rows["y"]


def _titles(rows: pd.DataFrame) -> list[str]:
    return list(map(" on ".join, zip(rows["sample_id"], rows["plate"], strict=True)))


def relatives_and_runs(results: BatchResults) -> Iterator[Content]:
    if results.samples.empty:
        return
    runs = _runs(results.samples)
    kinds = results.relatives["relationship"].value_counts()
    found = listed([f"{count:,} {_relationship(kind)}" for kind, count in kinds.items()])
    yield blocks.paragraph(
        ("Related pairs: ", found, ". ") if found else "No related pairs were found. ",
        "Relatives are fitted in separate runs, and a run leaves out of the panel any reference "
        "who is related to its members.",
    )
    yield folded_table("related pair", _pairs(results.relatives), "relatives.tsv", _SHARING)
    yield folded_table("run", runs, "samples.tsv")
    repeats = _pairs(results.replicates)
    yield folded_table("repeated assay", repeats, "replicates.tsv", {"Concordance": ".2%"})
    if unchecked := (results.samples["duplicate_check"] == "not checked").sum():
        yield blocks.small_print(
            f"{counted(unchecked, 'sample')} could not be compared with every other in the "
            "workspace, for lack of shared calls, so a duplicate could be missed. "
            "See duplicate_check in samples.tsv."
        )


def _runs(samples: pd.DataFrame) -> pd.DataFrame:
    runs = samples[samples["status"] == "estimated"].groupby("run")
    left_out = runs["excluded_references"].first().map(lambda names: names.replace(";", ", "))
    rows = {
        "Samples": runs.size(),
        "Plates": runs["plate"].nunique(),
        "References left out": left_out,
    }
    return pd.DataFrame(rows).reset_index(names="Run")


def _pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    words = {"batch": "{}", "panel": "the panel", "earlier": "{} (earlier)"}
    places = zip(pairs["other_source"], pairs["other_plate"], strict=True)
    pairs = pairs.assign(other_plate=[words[source].format(plate) for source, plate in places])
    if "relationship" in pairs:
        pairs["relationship"] = pairs["relationship"].map(_relationship)
    return pairs.filter(_PAIRS).rename(columns=_PAIRS)


def _relationship(code: str) -> str:
    return code.replace("_", "-")


def folded_table(
    noun: str, rows: pd.DataFrame, source: str, formats: Mapping[str, Format] = {}
) -> Content:
    """A table under its number of rows, open if it is short."""
    table = blocks.table(rows, formats, source=source)
    return table and blocks.fold(counted(len(rows), noun), table, opened=len(rows) <= _SHORT_TABLE)
