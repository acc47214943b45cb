"""`pipeline authenticity`."""

from dataclasses import asdict
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cli import terminal
from cli.options import AsJson
from cli.text.studies import print_plan, print_studies
from pipeline.authenticity.design import Design
from pipeline.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(no_args_is_help=True, help="Analyse or plan an ancient-DNA study.")

Level = Annotated[float, typer.Option(help="Confidence level of the intervals.")]


def _count(meaning: str) -> Any:
    # Taken as floats, so that a fraction is refused in the same words as it is in a table.
    return typer.Option(metavar="N", help=meaning)


@app.command()
def analyse(
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="A row per study, or a row per reaction."),
    ] = None,
    samples: Annotated[float | None, _count("Samples extracted, in place of a table.")] = None,
    sample_positives: Annotated[float | None, _count("How many were positive.")] = None,
    extraction_blanks: Annotated[float | None, _count("Extraction blanks.")] = None,
    extraction_blank_positives: Annotated[float | None, _count("How many were positive.")] = None,
    pcr_blanks: Annotated[float | None, _count("PCR blanks, if any.")] = None,
    pcr_blank_positives: Annotated[float | None, _count("How many were positive.")] = None,
    study: Annotated[str, typer.Option(metavar="NAME", help="A name for these counts.")] = "study",
    level: Level = Design.level,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.tsv", help="Also write every column here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """How likely a study's positives are to be authentic, given its blanks."""
    from pipeline.authenticity.analysis import COUNTS, analyse_columns, rows
    from pipeline.authenticity.verdicts import ASSUMPTIONS, REPEAT_RULE

    extracts = (samples, sample_positives, extraction_blanks, extraction_blank_positives)
    typed = zip(COUNTS, (*extracts, pcr_blanks, pcr_blank_positives), strict=True)
    given = {name: count for name, count in typed if count is not None}
    if (table is None) == (not given):
        raise UsageError("give either a table of studies or counts such as --samples; see --help")
    if output:
        _check_output(output, table)
    results = analyse_columns(_read(table) if table else _one_study(study, given), level)
    if output:
        _write(results, output)
    if as_json:
        records = [{k: _or_none(v) for k, v in vars(row).items()} for row in rows(results)]
        terminal.print_json(
            {"studies": records, "assumptions": ASSUMPTIONS, "repeat_rule": REPEAT_RULE}
        )
        return
    print_studies(list(rows(results)), level, [*ASSUMPTIONS, *([REPEAT_RULE] if table else [])])


@app.command()
def plan(
    lower_limit: Annotated[
        float, typer.Option(help="The lower confidence limit that the study should reach.")
    ] = Design.lower_limit,
    level: Level = Design.level,
    success: Annotated[
        float | None, typer.Option(help="Expected chance that a sample's own DNA amplifies.")
    ] = None,
    contamination: Annotated[
        float | None, typer.Option(help="Expected chance that an extraction is contaminated.")
    ] = None,
    pcr_contamination: Annotated[
        float | None, typer.Option(help="The same for PCR set-up; adds PCR blanks to the study.")
    ] = None,
    probability: Annotated[
        float, typer.Option(help="Wanted chance of reaching the limit at those rates.")
    ] = Design.probability,
    blanks_per_sample: Annotated[
        float, typer.Option(help="Blanks of each kind for each sample.")
    ] = Design.blanks_per_sample,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="Also assess, and draw, a study of this size.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the figures into this folder.")
    ] = None,
    figure_format: Annotated[
        Literal["png", "svg", "pdf"], typer.Option(help="The figures' file format.")
    ] = "png",
    as_json: AsJson = False,
) -> None:
    """How many samples and blanks a study needs."""
    design = Design(
        lower_limit=lower_limit,
        level=level,
        success=success,
        contamination=contamination,
        pcr_contamination=pcr_contamination,
        probability=probability,
        blanks_per_sample=blanks_per_sample,
        samples=samples,
    )
    if figures and figures.is_file():
        raise UsageError(f"{figures}: --figures takes a folder, and this is a file; name another")
    from pipeline.authenticity import planning

    sizes = planning.plan(design)
    drawn = []
    if figures:
        from pipeline.authenticity.figures import draw, save

        drawn = save(draw(design, sizes), figures, figure_format)
    if as_json:
        terminal.print_json({"design": asdict(design), "plan": sizes, "figures": drawn})
        return
    print_plan(design, sizes)
    terminal.say(*(f"Drew {path}" for path in drawn))


def _read(table: Path) -> "pd.DataFrame":
    from pipeline.authenticity.studies import read_studies

    return read_studies(table)


def _write(results: dict[str, Any], output: Path) -> None:
    import pandas as pd

    from pipeline.tables import write_table

    write_table(pd.DataFrame(results), output)


def _one_study(name: str, given: dict[str, float]) -> dict[str, Any]:
    from pipeline.authenticity.analysis import COUNTS, check_counts

    needed = COUNTS if set(given) & set(COUNTS[4:]) else COUNTS[:4]
    if lacking := [f"--{count.replace('_', '-')}" for count in needed if count not in given]:
        raise UsageError(f"the counts are incomplete; add {', '.join(lacking)}")
    counts = {"study": [name], **{count: [given.get(count, 0)] for count in COUNTS}}
    check_counts(counts, lambda _: "the command line", need_samples=True)
    return counts


def _check_output(output: Path, table: Path | None) -> None:
    if table and output.exists() and output.samefile(table):
        raise UsageError(f"{output}: the results would replace the input; name another file")
    if output.is_dir() or output.suffix.lower() not in (".tsv", ".txt"):
        raise UsageError(f"{output}: the results are tab-separated; name a .tsv or .txt file")


def _or_none(value: Any) -> Any:
    return None if isinstance(value, float) and isnan(value) else value
