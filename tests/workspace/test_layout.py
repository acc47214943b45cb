"""A workspace shares its folder with nothing, and deletes only what it made."""

import grp
import os
import shutil

import pytest
import yaml

from pipeline import api
from pipeline.errors import UsageError
from pipeline.files import LISTING, seal
from pipeline.workspace.layout import Workspace
from pipeline.workspace.publishing import added_files, publishing
from tests.workspace.traces import PERSON, mentions, plate_folder


def test_a_folder_that_holds_other_things_is_not_adopted(lab, command):
    plate = lab.plate("P1", lab.people([0]), "plates")
    batch = lab.home / "batch.yaml"
    batch.write_text(yaml.safe_dump(lab.settings("night", plate).model_dump(mode="json")))
    lab.home.chmod(0o755)
    before = set(lab.home.rglob("*"))
    for options in ([], ["--dry-run"]):
        done = command("submit", batch, *options, workspace=lab.home)
        assert done.status == 2
        assert "holds batch.yaml and is not a workspace" in done.err
    assert (set(lab.home.rglob("*")), lab.home.stat().st_mode & 0o777) == (before, 0o755)


def test_users_files_in_a_workspace_are_safe(used, command):
    theirs = [
        *("plates/raw.bed", f"plates/{'a' * 32}/raw.bed", "work/notes.txt", "work/monday/.mine"),
        *("work/ab/cd.txt", "logs/mine.log", "logs/old/x", "arrays/gsa.csv", "batches/mine/a.tsv"),
    ]
    plate = plate_folder(used, "monday").relative_to(used.workspace)
    added = [
        *(f"batches/monday/{name}" for name in ("checked.tsv", "reports/A.pdf", "reports/B.html")),
        *(f"batches/monday/ancestry.zarr/{name}" for name in ("notes.txt", "low/why", "mine/0")),
        *("batches/monday/mine.zarr/.zgroup", f"{plate}/genotypes.zarr/call_mine/0.0"),
    ]
    theirs += added
    for path in (used.workspace / name for name in theirs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PERSON)
    pages = used.workspace / "batches/monday/reports"
    added.append(shutil.copy(api.sample_result(used.workspace, PERSON).page, pages / "copy.html"))
    (used.workspace / "logs/.DS_Store").write_bytes(b"\0\xff\xfe")

    gone = command("forget", PERSON, "--json")
    assert gone.status == 0
    assert set(gone.json["added_files"]) == {str(used.workspace / name) for name in added}
    api.decide(used.workspace, "recollect", "swapped", sample="C")
    assert command("resume", "monday").status == command("verify", "--repair").status == 0
    with pytest.raises(UsageError, match="mine: already exists"):
        used.submit("mine", {"name": "P1"})
    with pytest.raises(UsageError, match="would change who can read it"):
        used.submit("shared", {"name": "P1"}, workspace_group=grp.getgrgid(os.getgid()).gr_name)
    assert set(mentions(used.workspace)) == {used.workspace / name for name in theirs + added}


def test_our_files_are_recognised_without_their_listing(used):
    for folder in used.workspace / "batches/monday", plate_folder(used, "monday"):
        (folder / LISTING).unlink()
        assert added_files(folder) == []


def test_a_users_file_gives_way_to_a_new_one_of_ours_and_is_kept(tmp_path):
    workspace = Workspace.create(tmp_path)
    (folder := workspace.results("night")).mkdir()
    seal(folder)
    for name in "parents.tsv", "figures":
        (folder / name).write_text("theirs")
    with publishing(workspace, folder) as draft:
        (draft / "parents.tsv").write_text("ours")
        (draft / "figures").mkdir()
    kept = {path.name: path.read_text() for path in added_files(folder)}
    assert kept == {"kept-parents.tsv": "theirs", "kept-figures": "theirs"}
