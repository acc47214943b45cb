"""The ledger's schema migrations."""

import pytest

from pipeline import api
from pipeline.errors import StorageError, UsageError
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import database


def test_migrations_are_numbered_in_order():
    numbers = [int(script.name[:3]) for script in database.MIGRATIONS]
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_migration_runs_once_and_wholly_or_not_at_all(tmp_path, monkeypatch):
    ledger, script, version = tmp_path / "ledger", tmp_path / "next.sql", len(database.MIGRATIONS)
    with database.connect(ledger) as old:
        old.run("INSERT INTO plates (digest, arrival) VALUES ('abc', 1)")
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, script])

    script.write_text("UPDATE plates SET arrival = arrival + 1;\nUPDATE absent SET a = 1;\n")
    with pytest.raises(StorageError, match="no such table"), database.connect(ledger):
        pass
    script.write_text("UPDATE plates SET arrival = arrival + 1;\n")
    for _ in range(2):
        with database.connect(ledger) as new:
            assert (new.version, new.column("SELECT arrival FROM plates")) == (version + 1, [2])


def test_a_turned_plate_that_version_1_held_cannot_be_cleared(tmp_path, monkeypatch):
    notes = {"P1": "Turning the plate by 180 degrees would explain the sex conflicts.", "P2": ""}
    sample = dict.fromkeys(["reported_sex", "well", "role", "study", "extraction_id"], "")
    sample |= {"sample_id": "A", "status": "held"}
    with monkeypatch.context() as version_1:
        version_1.setattr(database, "MIGRATIONS", database.MIGRATIONS[:1])
        workspace = Workspace.create(tmp_path / "workspace")
        with database.connect(workspace.ledger) as old:
            old.run(
                "INSERT INTO batches (name, plan, state, submitted) VALUES ('a', '', 'done', '')"
            )
            for plate, note in notes.items():
                place = {"batch": 1, "digest": plate, "plate": plate, "sheet_plate": ""}
                old.put("holds", [place | {"reasons": "sex_mismatch", "note": note}])
                old.put("samples", [place | sample])
    with pytest.raises(UsageError, match=r"wrong people too.*only its `name`"):
        api.decide(workspace.root, "clear", "looks fine", plate="P1")
    assert api.decide(workspace.root, "clear", "slips of the pen", plate="P2") == "a"
