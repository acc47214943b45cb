"""Taking a person's ID out of text, while the plates that others are on keep their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pipeline.genotypes.formats.names import source_name
from pipeline.workspace.ledger import Ledger

_NAMING_KEYS = ("name", "genotypes", "samples", "path")


@dataclass(frozen=True)
class Redactor:
    """Replaces an ID in free text and paths.

    Attributes:
        pattern: Matches the ID or, as the group `kept`, a name or path that only looks like it.
        mark: What stands in its place. It differs for each person, since names and paths are keys.
        kept_names: The plates and batches that keep a name with the ID in it.
    """

    pattern: re.Pattern[str]
    mark: str
    kept_names: list[str]

    @classmethod
    def of(cls, sample_id: str, ledger: Ledger) -> Self:
        word = re.escape(sample_id)
        quoted = rf"(?<='){word}(?=')"
        # An ID such as `1` is known only in quotes, alone, or as the name of a file or plate.
        if len(sample_id) >= (6 if sample_id.isdigit() else 3):
            mention = re.compile(rf"(?<![^\W_]){word}(?![^\W_])")
        else:
            mention = re.compile(
                rf"(?:^|(?<=/)){word}(?=\.[a-zA-Z]|$)|(?<=plate ){word}(?= failed)"
            )
        names = set(filter(mention.search, _shared_names(sample_id, mention, ledger)))
        kept = "|".join(f"(?<!/){re.escape(name)}" for name in sorted(names, key=len, reverse=True))
        forgotten = len(ledger.erasure.tombstones())
        batches = filter(mention.search, (batch.name for batch in ledger.batches.all()))
        return cls(
            re.compile(f"{quoted}|(?P<kept>{kept or '(?!)'})|{mention.pattern}"),
            f"(forgotten-{forgotten})",
            [f"plate {name}" for name in sorted(names) if not Path(name).is_absolute()]
            + [f"batch {name}" for name in batches],
        )

    def __call__(self, text: str) -> str:
        return self.pattern.sub(lambda match: match["kept"] or self.mark, text)

    def record(self, record: dict[str, Any]) -> dict[str, Any]:
        """A batch's plan or provenance with its plates' names and paths redacted."""
        settings = record["settings"] | {"plates": self._plates(record["settings"]["plates"])}
        if "input_checksums" not in record:
            return record | {"settings": settings, "plates": self._plates(record["plates"])}
        return record | {
            "settings": settings,
            **{
                key: {self(name): digest for name, digest in record[key].items()}
                for key in ("plates", "input_checksums")
            },
        }

    def _plates(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._plates(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._plates(item) for item in value]
        return self(value) if value and key in _NAMING_KEYS else value


def _shared_names(sample_id: str, mention: re.Pattern[str], ledger: Ledger) -> Iterator[str]:
    """The names and paths of every plate but the person's own.

    Theirs is one that nobody else is on, and that they are on or that is named after them.
    """
    yield from ledger.erasure.others_plates(sample_id)
    theirs = {record.digest for record in ledger.samples.with_id(sample_id)}
    for plan in ledger.batches.plans().values():
        for plate in plan["plates"]:
            suspect = plate["digest"] in theirs or mention.search(plate["name"])
            if suspect and not ledger.erasure.holds_others(plate["digest"], sample_id):
                continue
            yield plate["name"]
            yield from filter(None, (plate["manifest"], plate["sheet"] and plate["sheet"]["path"]))
            if source := plate["genotypes"] and Path(plate["genotypes"]):
                yield str(source.parent / source_name(source))
