"""The `report` stage: a page for each estimated sample."""

from functools import lru_cache
from pathlib import Path

from pipeline.arrays import spans
from pipeline.batch.plan import Batch
from pipeline.codes import Role, Status
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import describe_panel
from pipeline.panel.polygons import read_outlines
from pipeline.reports.chromosomes import paintings
from pipeline.reports.person import Atlas, Person, person_page
from pipeline.results import BatchResults, ranged_shares

_PAGES_PER_TASK = 96


def write_pages(batch: Batch, results: BatchResults, folder: Path) -> None:
    """Write the pages that samples.tsv names, in the draft of the results' `folder`."""
    if batch.plan.settings.reports.personal_pages and (pages := people(results, folder)):
        for parent in {path.parent for path, _ in pages}:
            batch.workspace.make_folder(parent)
        jobs = [pages[some] for some in spans(len(pages), _PAGES_PER_TASK)]
        batch.stages.map("report", write_people, jobs, batch.panel)


def people(results: BatchResults, folder: Path) -> list[tuple[Path, Person]]:
    """Each page's path, and all that it may know of the batch."""
    samples = results.samples[results.samples["status"] == Status.ESTIMATED]
    regions, continents = ranged_shares(results.ancestry)
    studies = {study["study"]: study for study in results.authenticity.to_dict("records")}
    painted = paintings(results.segments, results.parents, samples)
    pages = []
    for sample, by_region, by_continent in zip(
        samples.to_dict("records"), regions, continents, strict=True
    ):
        person = Person(
            sample["sample_id"],
            int(sample["snps_used"]),
            by_region,
            by_continent,
            study=None if sample["role"] == Role.CONTROL else studies.get(sample["study"]),
            painting=painted.get((sample["sample_id"], sample["plate"])),
            sample=sample,
        )
        pages.append((folder / sample["page"], person))
    return pages


def write_people(pages: list[tuple[Path, Person]], panel: PanelHandle) -> None:
    atlas = _atlas(panel)
    for path, person in pages:
        path.write_text(person_page(person, atlas), encoding="utf-8")


@lru_cache(maxsize=2)
def _atlas(handle: PanelHandle) -> Atlas:
    panel = handle.load().panel
    return Atlas.of(
        panel, read_outlines(handle.path, panel.regions), describe_panel(handle.path).lacks
    )
