"""The ledger's plates: their digests, the names they were submitted under, and their sources."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.files import digest as digest_of
from pipeline.workspace.ledger.database import Database

FORGOTTEN = "(forgotten"
"""How the text that stands in place of a forgotten ID starts."""

_RECOVERED = "recovered-"
_NEWEST_FIRST = """
    SELECT name, digest FROM submissions JOIN plates USING (digest)
    WHERE {} ORDER BY arrival DESC, batch DESC, submissions.rowid DESC
"""


@dataclass(frozen=True)
class Submission:
    """A plate as a batch names it."""

    name: str
    digest: str


@dataclass(frozen=True)
class Plates:
    """Queries on plates. A plate is known by the digest of its source files."""

    db: Database

    def add(self, sources: Mapping[str, Mapping[str, str]]) -> None:
        """Record plates that arrived together, each digest with its files' checksums by path."""
        with self.db.transaction():
            (arrival,) = self.db.column("SELECT coalesce(max(arrival), 0) + 1 FROM plates")
            for digest, files in sources.items():
                self.db.run("INSERT OR IGNORE INTO plates VALUES (?, ?)", digest, arrival)
                for path, sha256 in files.items():
                    self.db.run("REPLACE INTO sources VALUES (?, ?, ?)", digest, path, sha256)

    def known(self) -> dict[str, str]:
        """The latest name of every plate that was submitted or recovered, by digest."""
        found = self.db.records(Submission, "SELECT name, digest FROM known_plates")
        return {plate.digest: plate.name for plate in found}

    def accepted(self) -> list[str]:
        """The digests of the plates whose samples were recorded, in order of arrival."""
        return self.db.column("SELECT digest FROM plates ORDER BY arrival, digest")

    def add_recovered(self, digest: str) -> str:
        """Record a stored plate that no batch names. Returns the name that finds it."""
        name = f"{_RECOVERED}{digest[:8]}"
        self.db.run("REPLACE INTO known_plates VALUES (?, ?)", digest, name)
        return name

    def sources(self, digest: str) -> dict[str, str]:
        """The checksums, by path, of the files that a plate was read from."""
        query = "SELECT path, sha256 FROM sources WHERE digest = ?"
        return dict(self.db.records(lambda path, sha256: (path, sha256), query, digest))

    def files_read(self, before: str) -> set[tuple[str, str]]:
        """The name and checksum of each file whose samples a batch recorded, before this one."""
        query = """
            SELECT path, sha256 FROM sources WHERE EXISTS (
                SELECT 1 FROM samples WHERE digest = sources.digest
                AND batch < coalesce((SELECT id FROM batches WHERE name = ?), batch + 1)
            )
        """
        return set(self.db.records(lambda path, sha256: (Path(path).name, sha256), query, before))

    def arrived_by(self, digest: str) -> list[str]:
        """The digests of the plates that arrived with this one or before it, itself included."""
        query = """
            SELECT digest FROM plates
            WHERE arrival <= (SELECT arrival FROM plates WHERE digest = ?)
            AND EXISTS (SELECT 1 FROM samples WHERE digest = plates.digest) ORDER BY arrival, digest
        """
        return self.db.column(query, digest)

    def newest(self, name: str) -> str:
        """The digest of the newest stored plate that was submitted under `name`."""
        if found := self.db.records(Submission, _NEWEST_FIRST.format("name = ?"), name):
            return found[0].digest
        recovered = self.db.column("SELECT digest FROM known_plates WHERE name = ?", name)
        if recovered and name.startswith(_RECOVERED):
            return str(recovered[0])
        physical = _NEWEST_FIRST.format("digest IN (SELECT digest FROM samples WHERE plate = ?)")
        if whole := self.db.column(physical, name):
            raise UsageError(f"plate {name!r} is stored as a part of {whole[0]!r}; name that")
        raise not_stored(name)

    def matching(self, pattern: str) -> dict[str, str]:
        """The digests, by name, of the stored plates that match a name in which `*` is any text.

        A plate that was renamed is there once. One whose name was used again is there, as
        `name@digest`, only if it has someone whom the later plates of that name lack.
        """
        if "*" not in pattern:
            return {pattern: self.newest(pattern)}
        wanted = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.DOTALL)
        found: dict[str, str] = {}
        seen = defaultdict[str, set[str]](set)
        for plate in self.db.records(Submission, _NEWEST_FIRST.format("true")):
            name, digest = plate.name, plate.digest
            if wanted.fullmatch(name):
                ids = set(self.db.column("SELECT sample_id FROM samples WHERE digest = ?", digest))
                if ids - seen[name]:
                    found.setdefault(digest, f"{name}@{digest[:8]}" if seen[name] else name)
                seen[name] |= ids
        if not found:
            raise UsageError(f"no stored plate's name matches {pattern!r}; check the name")
        return {name: digest for digest, name in reversed(found.items())}

    def was_submitted(self, name: str, digest: str, sheet_digest: str) -> bool:
        """Whether a batch has tried this plate under this name, with this sample sheet.

        One that was named after a forgotten person has been tried under any name.
        """
        query = """
            SELECT 1 FROM submissions
            WHERE digest = ? AND (sheet_digest = ? AND name = ? OR name GLOB ?)
        """
        return bool(self.db.column(query, digest, sheet_digest, name, f"{FORGOTTEN}*"))

    def was_read(self, digest: str, sheet_digest: str) -> bool:
        """Whether a stored plate was submitted with this sheet or, given "", with any."""
        query = """
            SELECT 1 FROM submissions JOIN plates USING (digest)
            WHERE digest = ? AND ? IN ('', sheet_digest)
        """
        return bool(self.db.column(query, digest, sheet_digest))

    def sheets(self, digest: str) -> list[str]:
        """The checksums of the sample sheets that a plate was submitted with."""
        return self.db.column("SELECT sheet_digest FROM submissions WHERE digest = ?", digest)

    def newest_sheets(self, prefix: str, limit: int) -> list[tuple[str, bool]]:
        """The newest plates' digests, in batches named `prefix`..., and if each had a sheet."""
        query = """
            SELECT digest, max(sheet_digest != '') AS had
            FROM submissions JOIN batches ON batches.id = batch
            WHERE batches.name GLOB ? GROUP BY digest ORDER BY max(batch) DESC LIMIT ?
        """
        return self.db.records(lambda digest, had: (digest, bool(had)), query, f"{prefix}*", limit)

    def last_sheet(self, name: str, digests: Sequence[str], prefix: str) -> str | None:
        """The digest of a plate's newest sheet, in batches whose names start with `prefix`."""
        query = """
            SELECT sheet_digest FROM submissions JOIN batches ON batches.id = batch
            WHERE submissions.name = ? AND digest IN (SELECT value FROM json_each(?))
            AND batches.name GLOB ? ORDER BY batch DESC LIMIT 1
        """
        return next(iter(self.db.column(query, name, json.dumps(digests), f"{prefix}*")), None)

    def read_later(self, batch: int, name: str, digest: str) -> str | None:
        """If `batch` never read a plate, the name of a later batch that read one of its name."""
        query = """
            SELECT batches.name FROM submissions JOIN batches ON batches.id = batch
            WHERE submissions.name = ? AND batch > ? AND EXISTS (
                SELECT 1 FROM samples WHERE batch = batches.id AND digest = submissions.digest
            ) AND NOT EXISTS (SELECT 1 FROM samples WHERE batch = ? AND digest = ?)
        """
        return next(iter(self.db.column(query, name, batch, batch, digest)), None)

    def cached_checksum(self, path: Path, signature: str) -> str | None:
        """An input file's checksum, if it was hashed when it had this signature."""
        query = "SELECT sha256 FROM files WHERE path_digest = ? AND signature = ?"
        return next(iter(self.db.column(query, digest_of(str(path)), signature)), None)

    def cache_checksum(self, path: Path, signature: str, sha256: str) -> None:
        self.db.run("REPLACE INTO files VALUES (?, ?, ?)", digest_of(str(path)), signature, sha256)


def not_stored(name: str) -> UsageError:
    """The error for a plate that is named without its genotypes, and is not in the workspace."""
    return UsageError(
        f"the workspace holds no plate named {name!r}; check the name, or submit its `genotypes`"
    )
