"""Batches that leave no workspace behind: `pipeline estimate`, and `api.estimate`."""

import atexit
import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from pipeline.batch.plan import Batch, make_plan
from pipeline.batch.run import run_batch
from pipeline.batch.settings import BatchSettings, PlateSettings
from pipeline.codes import PlateStatus
from pipeline.errors import InputError, UsageError
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.stages import Stages, thread_stages
from pipeline.files import LISTING, atomic, file_stem, new_files, remove, seal
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.store import write_store
from pipeline.qc.thresholds import Thresholds
from pipeline.reports.batch import write_batch_page
from pipeline.results import BatchResults, read_results
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger

PAGES_FOLDER = Path("ancestry-pages")

_CHROMOSOME = re.compile(r"(?i)(?<=chr)_?([0-9]{1,2}|X|Y|MT?)(?![0-9a-z])")
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Estimated:
    """What `estimate_files` found and wrote.

    Attributes:
        results: As for a batch, in which each file is a plate that bears its name.
        pages: The page of each row of `results.samples` that has one.
    """

    results: BatchResults
    pages: dict[int, Path]


def run_transient(
    genotypes: object, manifest: Path | str | None, progress: Progress, **settings: Any
) -> BatchResults:
    """Run a path's genotypes, or any that `as_genotypes` takes, under these batch `settings`.

    Raises:
        InputError: The genotypes cannot be read.
    """
    with _private_folder() as folder:
        if isinstance(genotypes, Path | str):
            source = Path(genotypes)
        else:
            write_store(as_genotypes(genotypes), source := folder / "genotypes.zarr")
        plate = PlateSettings(name="plate", genotypes=source, manifest=manifest)
        with _published([plate], progress, settings, flag_duplicates=True) as published:
            results = read_results(published)
    for cause in results.plates["reasons"][results.plates["status"] == PlateStatus.FAILED]:
        raise InputError(cause)
    return results


def estimate_files(
    files: Sequence[Path],
    panel: Path | None = None,
    output: Path | None = None,
    manifest: Path | None = None,
    progress: Progress = unwatched,
) -> Estimated:
    """Check and estimate the people in some files, and write their pages.

    One person may be in several files, and then has an estimate from each. Nothing is overwritten.

    Args:
        files: Genotypes in any format. Those whose names differ only in a chromosome, such as
            `chr1` and `chr2`, are read as one. A file that cannot be read fails by itself.
        panel: By default, the built-in one.
        output: A new or empty folder, for all that a batch publishes. Without it a single page
            goes into the current folder, and several into `PAGES_FOLDER`.
        manifest: The array's, for a Final Report that needs one.

    Raises:
        UsageError: A file or the panel is missing, or `output` is taken. Nothing was started.
    """
    if output and os.path.lexists(output) and (not output.is_dir() or any(output.iterdir())):
        raise UsageError(f"{output}: already exists; name a new or empty folder")
    plates = [
        PlateSettings(name=str(source)[-_LONGEST_NAME:], genotypes=source, manifest=manifest)
        for source in _sources(files)
    ]
    # Nobody reviews these results, so someone whom the panel lacks is told so, with the closest.
    settings = {"panel": panel, "qc": Thresholds(accept_outside_panel=True)}
    with _published(plates, progress, settings, flag_duplicates=False) as published:
        results = read_results(published)
        paged = results.samples[results.samples["page"] != ""]
        if output:
            _copy_results(results, published, output)
            return Estimated(results, {row.Index: output / row.page for row in paged.itertuples()})
        folder = PAGES_FOLDER if len(paged) > 1 else Path()
        pages = {
            row.Index: _keep_page(published / row.page, folder, row.sample_id)
            for row in paged.itertuples()
        }
        return Estimated(results, pages)


def _sources(files: Sequence[Path]) -> list[Path]:
    """The distinct files, with a glob in place of each set that is split by chromosome."""
    sets: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(files):
        sets.setdefault(_any_chromosome(path) if path.exists() else path, []).append(path)
    for pattern, (first, *others) in sets.items():
        for path in first.parent.glob(pattern.name) if others else ():
            if path not in files and _any_chromosome(path) != pattern:
                raise UsageError(
                    f"{path}: would be read as a part of {pattern}; move it to another folder"
                )
    return [pattern if others else first for pattern, (first, *others) in sets.items()]


def _any_chromosome(path: Path) -> Path:
    return Path(glob.escape(str(path.parent)), _CHROMOSOME.sub("*", glob.escape(path.name)))


@contextmanager
def _private_folder() -> Iterator[Path]:
    """A temporary folder, which after a failure is removed once more at exit.

    Ctrl-C may cut the first removal short, or stop the wait for tasks that then go on writing.
    """
    folder = Path(mkdtemp())
    at_exit = atexit.register(partial(remove, folder))
    try:
        yield folder
    finally:
        remove(folder)
    atexit.unregister(at_exit)


@contextmanager
def _published(
    plates: list[PlateSettings], progress: Progress, chosen: dict[str, Any], flag_duplicates: bool
) -> Iterator[Path]:
    """Run a batch in a temporary workspace, and yield its folder of results."""
    with _private_folder() as folder:
        root = folder / "workspace"
        settings = BatchSettings(name="estimate", workspace=root, plates=plates, **chosen)
        plan = make_plan(settings, None)
        # Such as the .bed, .bim and .fam of one set, which a wildcard names together.
        first = {plate.digest: plate for plate in reversed(plan.plates)}
        plan = plan.model_copy(update={"plates": [p for p in plan.plates if first[p.digest] is p]})
        workspace = Workspace.create(root)
        shared = [workspace.make_folder(workspace.work / settings.name), *plan.shared_paths]
        executor: AbstractContextManager[Stages] = thread_stages(progress)
        if "cluster" in chosen:
            from pipeline.execution.on_dask import open_stages  # Others are spared its 0.3 s.

            executor = open_stages(settings.cluster, progress, shared)
        with open_ledger(workspace) as ledger, executor as stages:
            ledger.batches.add(settings.name, plan.model_dump(mode="json"))
            batch = Batch(ledger.batches.get(settings.name).id, plan, workspace, ledger, stages)
            if "cluster" not in chosen:  # The panel loads while the files are read.
                stages.submit("load-panel", lambda: batch.panel.load().thinned)
            run_batch(replace(batch, flag_duplicates=flag_duplicates, operator_page=False))
        yield workspace.results(settings.name)


def _copy_results(results: BatchResults, published: Path, output: Path) -> None:
    write_batch_page(results, None, published)
    seal(published)
    # The listing comes last, since it marks the folder as whole.
    names = sorted((path.name for path in published.iterdir()), key=LISTING.__eq__)
    with new_files(output, names) as draft:
        shutil.copytree(published, draft, dirs_exist_ok=True)


def _keep_page(page: Path, folder: Path, sample_id: str) -> Path:
    """Copy a page under its owner's name, with a number if another file has that name."""
    stem = sample_id if re.fullmatch(r"\w[\w .-]{,50}", sample_id) else file_stem(sample_id)
    content = page.read_bytes()
    names = (f"{stem}-ancestry{f'-{number}' * (number > 1)}.html" for number in count(1))
    target = next(
        path
        for path in map(folder.joinpath, names)
        if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == content)
    )
    with atomic(target) as draft:
        draft.touch(0o600)
        draft.write_bytes(content)
    return target
