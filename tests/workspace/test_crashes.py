"""Every write path, stopped at each file operation in turn.

A kill is a copy of the workspace taken just before an operation. An error is raised by it.
Operations inside a draft all leave the same state, so each draft counts only its first.
"""

import os
import shutil
import threading
from contextlib import contextmanager, suppress
from itertools import count

import pytest

from pipeline import api
from pipeline.files import DRAFT, atomic, faults, recover
from pipeline.workspace.ledger.database import Database
from tests.workspace.traces import PERSON, damage_calls, mentions, plate_folder

pytestmark = pytest.mark.slow

ONE_AT_A_TIME = threading.RLock()


@contextmanager
def before_each_operation(root, act):
    """Call `act` before every change to a name under `root`, and every write to the ledger."""
    drafts, acting = set(), []

    def hook(function, is_step):
        def hooked(*arguments, **options):
            with ONE_AT_A_TIME:
                if not acting and is_step(*arguments):
                    acting.append(True)
                    try:
                        act()
                    finally:
                        acting.clear()
                return function(*arguments, **options)

        return hooked

    def changes_a_name(path, other=None, *_):
        path = str(other if isinstance(other, os.PathLike | str) else path)
        if draft := DRAFT.search(path):
            first = draft[0] not in drafts
            drafts.add(draft[0])
            return first and not path.startswith(f"{root}/work/")
        return path.startswith(str(root)) and not path.startswith(f"{root}/work/")

    def writes(database, statement, *_):
        progress = "tasks_done" in statement
        return not (database.connection.in_transaction or "PRAGMA" in statement or progress)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, hook(getattr(os, name), changes_a_name))
        patch.setattr(Database, "run", hook(Database.run, writes))
        yield


def killed(root, write):
    """Copies of `root` as a kill would leave it, at each step of `write`."""
    copies = []

    def copy():
        copies.append(root.with_name(f"{root.name}-{len(copies)}"))
        with suppress(shutil.Error):  # Another thread's temporary file has gone.
            shutil.copytree(root, copies[-1])

    with before_each_operation(root, copy):
        write(root)
    assert len(copies) > 2
    return copies


def failed(root, write):
    """Copies of `root` after `write` has met an error at each step."""
    for step in count():
        copy, steps = shutil.copytree(root, root.with_name(f"{root.name}-{step}")), count()

        def fail(step=step, steps=steps):
            if next(steps) == step:
                raise OSError("injected")

        with suppress(OSError), before_each_operation(copy, fail):
            write(copy)
        if next(steps) <= step:
            assert step > 2
            return
        yield copy


@pytest.mark.parametrize("stopped", [killed, failed])
def test_replacing_a_folder_leaves_the_old_or_the_new(tmp_path, stopped):
    def write(root, name="new"):
        with atomic(root / "results") as draft:
            draft.mkdir()
            (draft / name).touch()

    write(tmp_path / "root", "old")
    for root in stopped(tmp_path / "root", write):
        if stopped is killed:
            recover(root / "results")
        assert [path.name for path in (root / "results").iterdir()] in (["old"], ["new"])


def assert_whole(root, people):
    """Nobody else's genotypes or results have been lost."""
    assert people <= set(api.stored_plate(root, "P1").samples["sample_id"])
    assert people <= set(api.batch_results(root, "monday").ancestry["sample_id"].values)
    assert not [fault for folder in root.glob("[pb]*s/[!.]*") for fault in faults(folder)]


def sometimes_killed(root, write):
    return killed(root, write)[1::4]


@pytest.mark.parametrize("stopped", [sometimes_killed, killed, failed])
def test_a_second_forget_finishes_the_first(used, stopped):
    for root in stopped(used.workspace, lambda root: api.forget(root, PERSON)):
        assert_whole(root, {"A", "C"})
        if len(api.stored_plate(root, "P1").samples) == 2:
            assert "did not finish" in api.verify_workspace(root).faults[0]
        api.forget(root, PERSON)
        assert mentions(root) == []
        assert api.batch_status(root, "monday").samples == {"estimated": 2}
        assert api.verify_workspace(root).faults == []


@pytest.mark.parametrize("stopped", [killed, failed])
def test_publishing_again(used, stopped):
    api.decide(used.workspace, "recollect", "swapped", sample="C")
    for root in stopped(used.workspace, lambda root: api.resume(root, "monday")):
        assert_whole(root, {"A", PERSON})
        assert api.resume(root, "monday").ancestry.sizes["sample"] == 2
        assert api.verify_workspace(root).faults == []


def test_a_first_submission(lab):
    plate = lab.plate("P1", lab.people([0, 1], ["A", PERSON]))
    lab.workspace.mkdir()
    for root in killed(lab.workspace, lambda root: lab.submit("monday", plate, workspace=root)):
        if entered := api.list_batches(root):
            api.forget(root, PERSON)
        assert mentions(root) == []
        lab.submit("monday", plate, workspace=root)
        assert_whole(root, {"A"})
        assert not (entered and mentions(root))
        assert api.verify_workspace(root).faults == []


def test_a_repair(used):
    damage_calls(plate_folder(used, "monday"))
    (used.workspace / "ledger.sqlite").write_bytes(b"")
    for root in killed(used.workspace, api.repair_workspace):
        api.repair_workspace(root)
        assert_whole(root, {"A", PERSON, "C"})
        assert api.verify_workspace(root).faults == []


def test_superseding_a_plate(used, two_nights):
    (sheet := used.home / "swap.csv").write_text("sample_id,genotype_id\nD,E\nE,D\n")
    plate = {"name": "P2", "genotypes": two_nights.home / "P2.bed", "samples": sheet}

    def correct(root):
        return used.submit("corrected", plate, workspace=root)

    copies = [r for r in killed(used.workspace, correct) if (r / "batches/corrected").exists()]
    for root in copies:
        assert_whole(root, {"A", PERSON, "C"})
        assert correct(root).ancestry.sizes["sample"] == 2
        assert set(api.batch_results(root, "tuesday").samples["reasons"]) == {"superseded"}
        assert list(root.glob("batches/tuesday/reports/*")) == []
        assert api.review_queue(root).empty
        assert api.verify_workspace(root).faults == []
    assert len(copies) > 3
