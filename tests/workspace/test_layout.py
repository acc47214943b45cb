"""A workspace shares its folder with nothing, and deletes only what it made."""

import grp
import os

import pytest
import yaml

from pipeline import api
from pipeline.errors import UsageError
from tests.workspace.traces import PERSON, mentions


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
        *("plates/raw.bed", f"plates/{'a' * 32}/raw.bed", "work/notes.txt", "work/monday/.todo"),
        *("work/ab/cd.txt", "logs/mine.log", "logs/old/x", "arrays/gsa.csv", "batches/mine/a.tsv"),
        *("batches/monday/checked.tsv", "batches/monday/reports/A.pdf"),
    ]
    for path in (used.workspace / name for name in theirs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PERSON)
    (used.workspace / "logs/.DS_Store").write_bytes(b"\0\xff\xfe")

    gone = command("forget", PERSON, "--json")
    assert gone.status == 0
    assert gone.json["added_files"] == [str(used.workspace / name) for name in theirs[-2:]]
    api.decide(used.workspace, "recollect", "swapped", sample="C")
    assert command("resume", "monday").status == command("verify", "--repair").status == 0
    with pytest.raises(UsageError, match="mine: already exists"):
        used.submit("mine", {"name": "P1"})
    with pytest.raises(UsageError, match="would change who can read it"):
        used.submit("shared", {"name": "P1"}, workspace_group=grp.getgrgid(os.getgid()).gr_name)
    assert set(mentions(used.workspace)) == {used.workspace / name for name in theirs}
