"""The `report` stage: a page for each estimated sample."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.genotypes.dataset import spans
from pipeline.panel.polygons import read_outlines
from pipeline.reports.person import Atlas, Person, person_page
from pipeline.results import BatchResults
from pipeline.workflows.batch.context import Batch
from pipeline.workflows.panels import PanelHandle

_PAGES_PER_TASK = 96


def write_pages(batch: Batch, results: BatchResults, folder: Path) -> None:
    """Write the pages that samples.tsv names, in the draft of the results' `folder`."""
    samples = results.samples[results.samples["status"] == "estimated"]
    if samples.empty:
        return
    regions, continents = (
        np.stack([results.ancestry[prefix + name] for name in ("estimate", "low", "high")], axis=1)
        for prefix in ("", "continent_")
    )
    studies = {study["study"]: study for study in results.authenticity.to_dict("records")}
    pages = []
    for sample, *shares in zip(samples.itertuples(), regions, continents, strict=True):
        study = None if sample.role == "control" else studies.get(sample.study)
        person = Person(sample.sample_id, int(sample.snps_used), shares[0], shares[1], study)
        pages.append((folder / sample.page, person))
    for parent in {path.parent for path, _ in pages}:
        batch.workspace.make_folder(parent)
    jobs = [pages[some] for some in spans(len(pages), _PAGES_PER_TASK)]
    batch.stages.map("report", _write, jobs, batch.panel)


def _write(pages: list[tuple[Path, Person]], panel: PanelHandle) -> None:
    for path, person in pages:
        path.write_text(person_page(person, _atlas(panel)), encoding="utf-8")


@lru_cache(maxsize=2)
def _atlas(handle: PanelHandle) -> Atlas:
    panel = handle.load().panel
    return Atlas.of(panel, read_outlines(handle.path, panel.regions))
