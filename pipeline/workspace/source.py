"""Reading a stored plate again from the files that it was submitted as."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.workspace.inputs import (
    InputFile,
    hash_files,
    is_download,
    plate_digest,
    plate_files,
    relocated,
)
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.ledger.plates import FORGOTTEN
from pipeline.workspace.sample_sheet import relabel, relabelled_digest


def read_source(workspace: Workspace, ledger: Ledger, digest: str) -> Genotypes | None:
    """Read a plate from the files that it was submitted as. None if they are gone or changed."""
    for plan in reversed(ledger.batches.plans().values()):
        if any(plate["digest"] == digest for plate in plan["plates"]):
            for plate in relocated(plan, workspace.root)["plates"]:
                if plate["digest"] == digest and (source := unchanged_source(plate)):
                    with suppress(PipelineError):
                        return source.read()
    return None


@dataclass(frozen=True)
class Source:
    """A plate's source files.

    Attributes:
        labels: Its sample sheet, if that renames its samples.
        partial: Its `files` are some of the downloads in a folder.
    """

    genotypes: Path
    manifest: Path | None
    labels: Path | None
    files: Sequence[InputFile]
    partial: bool
    hashcheck: bool

    def read(self) -> Genotypes:
        only = {file.path for file in self.files} if self.partial else None
        found = read_genotypes(self.genotypes, self.manifest, hashcheck=self.hashcheck, only=only)
        return relabel(found, self.labels) if self.labels else found


def unchanged_source(plate: Mapping[str, Any]) -> Source | None:
    """The source of one of a plan's plates, if it is unchanged or has only gained downloads."""
    if not plate["genotypes"]:
        return None
    genotypes = Path(plate["genotypes"])
    manifest = Path(plate["manifest"]) if plate["manifest"] else None
    sheet = Path(plate["sheet"]["path"]) if plate["sheet"] else None
    # A forgotten person's download is no longer named, and is not wanted.
    kits = {
        path: file["sha256"]
        for file in plate["files"]
        if genotypes in (path := Path(file["path"])).parents and FORGOTTEN not in file["path"]
    }
    for partial in (False, True) if kits else (False,):
        with suppress(PipelineError):
            paths = kits if partial else plate_files(genotypes, manifest)
            files = list(hash_files(paths, None).values())
            if partial and any(file.sha256 != kits[file.path] for file in files):
                return None
            content, how = plate_digest(genotypes, files), (partial, plate.get("hashcheck", True))
            if content != relabelled_digest(content, sheet, genotypes) == plate["digest"]:
                return Source(genotypes, manifest, sheet, files, *how)
            as_named = partial and not plate.get("relabelled") and any(map(is_download, kits))
            if content == plate["digest"] or as_named:
                return Source(genotypes, manifest, None, files, *how)
    return None
