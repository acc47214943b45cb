"""The ledger's schema migrations."""

import pytest

from pipeline.errors import StorageError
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
