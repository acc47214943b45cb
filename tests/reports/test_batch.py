import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
import xarray as xr

from cli.text.person import describe_person
from pipeline import api
from pipeline.reports.batch import bar_plot, batch_page
from pipeline.reports.pages import percent_down
from pipeline.reports.regions import ALERT
from pipeline.workspace.review import review_history, review_queue
from tests.reports.many_plates import many_plates
from tests.reports.reading import (
    AWKWARD,
    checked,
    commands,
    of_class,
    parse,
    read,
    rows,
    shares,
    text,
)


def sections(page):
    return [text(heading) for heading in page.iter("h2")]


def test_decisions_come_first_and_are_those_of_the_queue(night, folder):
    page = read(folder / "report.html")
    assert sections(page)[0] == "Needs a decision"
    offered = set()
    for words in (shlex.split(line) for line in commands(page) if "--reason" in line):
        options = dict(zip(words[3::2], words[4::2], strict=True))
        offered.add((words[2], options.get("--sample", ""), options["--plate"]))
    waiting = {(row["sample_id"], row["plate"]) for row in review_queue(night.workspace)}
    assert {entry[1:] for entry in offered if entry[0] == "recollect"} == waiting
    assert {("clear", "POOR", "GOOD"), ("clear", "", f"-{AWKWARD}")} <= offered
    assert ("clear", "EMPTY", "GOOD") not in offered


def test_commands_work_when_pasted_into_a_shell(night, lab):
    lab.copy_workspace(night)
    lines = commands(parse(batch_page(api.batch_results(lab.workspace, "night"), lab.workspace)))
    chosen = [line for line in lines if " clear " in line and "$(id)" in line and "C0" not in line]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for line in (*chosen, lines[-1]):
        subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})
    decided = [(row["sample_id"], row["plate"]) for row in review_history(lab.workspace)]
    assert decided == [("", f"-{AWKWARD}"), ("-x'$(id)", "GOOD")]


@pytest.mark.slow
def test_once_everything_is_decided_nothing_waits(night, lab):
    lab.copy_workspace(night)
    api.decide(lab.workspace, "clear", "checked", sample="POOR")
    while waiting := review_queue(lab.workspace):
        subject = {"sample": waiting[0]["sample_id"] or None, "plate": waiting[0]["plate"]}
        api.decide(lab.workspace, "recollect", "new DNA", **subject)
    api.resume(lab.workspace, "night")
    page = read(lab.workspace / "batches/night/report.html")
    assert "Nothing needs a decision" in text(page)
    assert "Needs a decision" not in sections(page)
    assert [text(badge) for badge in of_class(page, "badge")] == ["rejected"]
    facts = {text(fact[0]) for fact in of_class(page, "facts")[0]}
    assert facts & {"For review", "Held", "To recollect", "Sent for recollection"} == {
        "Sent for recollection"
    }
    assert "That includes 1 since cleared" in text(page)


def test_wells_are_drawn_in_their_places_and_pages_are_linked(folder):
    page = read(folder / "report.html")
    (status,) = [
        m for m in of_class(page, "wells") if "Status in each well of GOOD" in m.get("aria-label")
    ]
    wells = {
        text(c): (int(c.get("cy")) // 22, int(c.get("cx")) // 22) for c in status.iter("circle")
    }
    assert wells["H12 ../up: estimated"] == (8, 12)
    assert wells["C03 -x'$(id): review sex_mismatch"] == (3, 3)
    links = {a.get("href") for a in page.iter("a") if not a.get("href").startswith("#")}
    assert {folder / unquote(link) for link in links} == set((folder / "reports").iterdir())


def test_every_sample_is_in_the_index_and_ids_link_to_it(folder):
    page, samples = read(folder / "report.html"), api.read_results(folder).samples
    index = {row.get("id"): row for row in page.findall(".//section[@id='samples']//tbody/tr")}
    assert sorted(tuple(text(cell) for cell in row[:4]) for row in index.values()) == sorted(
        samples[["sample_id", "plate", "well", "status"]].itertuples(index=False)
    )
    links = [line.find(".//b/a") for line in of_class(page, "line")]
    linked = {a.text: text(index[a.get("href")[1:]][0]) for a in links if a is not None}
    assert linked == {name: name for name in samples.query("reasons != ''")["sample_id"]}


def changed(folder, sample_id, **values):
    """The report of `night`, had one sample these values."""
    results = api.read_results(folder)
    samples = results.samples.copy()
    samples.loc[samples["sample_id"] == sample_id, list(values)] = list(values.values())
    return checked(batch_page(replace(results, samples=samples), folder))


def wells_of(page, title):
    (svg,) = [m for m in of_class(page, "wells") if m.get("aria-label").startswith(title)]
    return {text(circle).split(":")[0]: circle for circle in svg.iter("circle")}


def test_a_clearance_keeps_the_evidence(folder):
    page = changed(folder, "ORDINARY", cleared="heterozygosity", heterozygosity_excess=0.38)
    assert "1 too heterozygous for their ancestry. That includes 1 since cleared" in text(page)
    assert rows(page)["ORDINARY"][3] == "heterozygosity (cleared)"
    well = wells_of(page, "Excess heterozygosity in each well of GOOD")["F06 ORDINARY"]
    assert well.get("fill") == ALERT


def test_a_sample_with_no_well_leaves_the_others_in_place(folder):
    wells = wells_of(changed(folder, "ORDINARY", well=""), "Status in each well of GOOD")
    assert (wells["H12 ../up"].get("cx"), wells["H12 ../up"].get("cy")) == ("264", "176")
    assert int(wells["ORDINARY"].get("cy")) > 176 + 22


def test_a_sound_sample_is_told_which_held_plate_is_the_cause(folder):
    results = api.read_results(folder)
    samples = results.samples.copy()
    rows = [
        *samples.index[samples["sample_id"] == "ORDINARY"],
        samples["status"].eq("held").idxmax(),
    ]
    samples.loc[rows, ["sample_id", "status", "reasons"]] = "CONTROL", "review", "identity_conflict"
    page = checked(batch_page(replace(results, samples=samples), folder))
    (hinted,) = [text(line) for line in of_class(page, "line") if "likely cause" in text(line)]
    assert hinted.startswith("CONTROL GOOD")
    assert f"The likely cause is plate -{AWKWARD}" in hinted


def test_a_failing_call_rate_is_never_rounded_up_to_its_limit(folder):
    page = changed(folder, "POOR", call_rate=0.94997)
    assert "Call rate 94.99%, under the limit of 95%" in text(page)


def test_the_headline_counts_what_the_figures_under_it_do(folder):
    page, counts = read(folder / "report.html"), api.read_results(folder).counts["samples"]
    facts = {text(fact[0]): text(fact[1]) for fact in of_class(page, "facts")[0]}
    assert facts["For review"] == str(counts["review"])
    assert f"{counts['review']} samples to review (4 on a held plate)" in text(page)


def test_the_report_is_a_function_of_the_published_results(night, folder):
    again = checked(batch_page(api.read_results(folder), night.workspace))
    assert text(again) == text(read(folder / "report.html"))


def test_forget_writes_the_report_again_without_the_person(night, lab):
    lab.copy_workspace(night)
    report = lab.workspace / "batches/night/report.html"
    assert "ORDINARY" in report.read_text(encoding="utf-8")
    api.forget(lab.workspace, "ORDINARY")
    assert "ORDINARY" not in report.read_text(encoding="utf-8")
    assert "POOR" in text(read(report))


def report_of(lab, *plates, **settings):
    results = lab.submit("odd", *plates, **settings)
    page = read(lab.workspace / "batches/odd/report.html")
    again = batch_page(api.batch_results(lab.workspace, "odd"), lab.workspace)
    assert sections(checked(again)) == sections(page)
    return results, page


def test_studies_alone(lab):
    studies = lab.home / "studies.csv"
    header = "study,samples,sample_positives,extraction_blanks,extraction_blank_positives"
    studies.write_text(f"{header}\nNo blanks,5,3,0,0\nCave,20,12,10,1\n")
    results, page = report_of(lab, studies=studies, panel=None)
    assert sections(page) == ["Studies", "How it ran"]
    cave = results.authenticity.iloc[1]
    estimate, interval = rows(page)["At least partly sample DNA"]
    assert estimate == f"{cave.gamma:.1%}"
    assert f"is {interval.split()[0]} or more" in cave.explanation


def test_every_plate_failed(lab):
    plate = lab.plate("BAD", lab.people(range(3)))
    plate["genotypes"].write_bytes(plate["genotypes"].read_bytes()[:100])
    results, page = report_of(lab, plate)
    assert sections(page) == ["Needs a decision", "How it ran"]
    assert results.plates["reasons"][0] in text(page)


def test_nobody_estimated(lab):
    people = lab.people(range(3))
    people.calls[:] = -1
    _, page = report_of(lab, lab.plate("EMPTY", people))
    assert "Estimated 0 of 3 samples" in text(page)
    assert "Ancestry" not in sections(page)


def test_one_person_without_resampling(lab):
    results, page = report_of(lab, lab.plate("P", lab.people([0])), estimate={"bootstrap": 0})
    assert "Nothing needs a decision" in text(page)
    assert shares(read(lab.workspace / "batches/odd" / results.samples["page"][0]))


@pytest.mark.slow
def test_a_hundred_plates_are_folded_with_the_held_one_first(lab):
    results = many_plates(lab.submit("big", lab.plate("P", lab.people(slice(None)))), 100)
    results.plates.loc[70, "status"] = "held"
    html = batch_page(results, lab.workspace)
    plates = checked(html).findall(".//section[@id='plates']//details[div]")
    assert len(plates) == 100
    assert text(plates[0][0]).startswith("P70")
    assert sum("open" in plate.attrib for plate in plates) == 4
    assert len(html) < 8_000_000


def test_show_gives_the_measurement_that_failed(night):
    result = api.sample_result(night.workspace, "POOR")
    rate = percent_down(result.sample["call_rate"])
    assert f"Call rate {rate}, under the limit of 95%" in describe_person(result)


def test_superseded_samples_are_not_plotted(folder):
    results = api.read_results(folder)
    assert "Sex check" in text(checked(batch_page(results, None)))
    superseded = replace(results, samples=results.samples.assign(decision="superseded"))
    assert "Sex check" not in text(checked(batch_page(superseded, None)))


def test_bars_are_ordered_by_the_main_region_of_their_strips_continent(folder):
    """The second person's largest region is of another continent, which comes first."""
    shares = xr.DataArray([[0, 1, 0], [0.4, 0.25, 0.35]], dims=("sample", "region"))
    samples = pd.DataFrame({"sample_id": ["a", "b"], "plate": "P1", "panel_fit": "inside"})
    ancestry = xr.Dataset(
        {
            **{key: ("sample", samples[key].tolist()) for key in ("sample_id", "plate")},
            "estimate": shares,
            "continent_estimate": (("sample", "continent"), [[0, 1], [0.4, 0.6]]),
            "region_continent": ("region", ["A", "B", "B"]),
        },
        {"region": ["A1", "B1", "B2"], "continent": ["A", "B"]},
    )
    chart = bar_plot(replace(api.read_results(folder), ancestry=ancestry, samples=samples))
    assert chart.figure.axes[0].patches[0].get_path().get_extents().x0 == 0.5
