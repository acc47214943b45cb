"""Finding a workspace's stored plates by name."""

import re
from collections import defaultdict

from pipeline.errors import UsageError
from pipeline.workflows.storage.ledger import Ledger

_NEWEST_FIRST = """
    SELECT name, digest FROM submissions JOIN plates USING (digest)
    WHERE {} ORDER BY arrival DESC, batch DESC, submissions.rowid DESC
"""


def stored_digest(name: str, ledger: Ledger | None) -> str:
    """The newest stored plate that a batch has submitted under `name`."""
    if ledger and (found := ledger.run(_NEWEST_FIRST.format("name = ?"), name)):
        return str(found[0]["digest"])
    physical = _NEWEST_FIRST.format("digest IN (SELECT digest FROM samples WHERE plate = ?)")
    if ledger and (whole := ledger.column(physical, name)):
        raise UsageError(f"plate {name!r} is stored as a part of {whole[0]!r}; name that")
    raise UsageError(
        f"the workspace holds no plate named {name!r}; check the name, or submit its `genotypes`"
    )


def find_stored(pattern: str, ledger: Ledger | None) -> dict[str, str]:
    """The digests, by name, of the stored plates that match a name in which `*` is any text.

    A plate that was renamed is there once. One whose name was used again is there, as
    `name@digest`, only if it has someone whom the later plates of that name lack.
    """
    if "*" not in pattern or not ledger:
        return {pattern: stored_digest(pattern, ledger)}
    wanted = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.DOTALL)
    found: dict[str, str] = {}
    seen = defaultdict[str, set[str]](set)
    for name, digest in map(dict.values, ledger.run(_NEWEST_FIRST.format("true"))):
        if wanted.fullmatch(name):
            ids = set(ledger.column("SELECT sample_id FROM samples WHERE digest = ?", digest))
            if ids - seen[name]:
                found.setdefault(digest, f"{name}@{digest[:8]}" if seen[name] else name)
            seen[name] |= ids
    if not found:
        raise UsageError(f"no stored plate's name matches {pattern!r}; check the name")
    return {name: digest for digest, name in reversed(found.items())}
