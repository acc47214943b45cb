"""Keeping forgotten IDs out of the workspace: tombstones, and redaction of text and paths."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pipeline.files import digest
from pipeline.genotypes.formats.names import source_name
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.ledger.plates import FORGOTTEN

ID_COLUMNS = frozenset({"sample_id", "other_id", "genotype_id"})
"""In any table of the results or the ledger, a row goes when one of these is a forgotten ID."""

LIST_COLUMNS = frozenset({"excluded_references", "father", "mother"})
"""Columns of other people's IDs, joined by `;`, from which a forgotten one is taken out."""

TEXT_COLUMNS = frozenset(
    {"plate", "other_plate", "sample_plate", "name", "path", "source", "message", "note"}
    | {"reason", "reasons"}
)
"""Columns of names, paths and free text, in which a forgotten ID is replaced."""

_NAMING_KEYS = ("name", "genotypes", "samples", "path")
_WORD = re.compile(r"[^\W_]+")
# `mask_forgotten` hashes every run of up to this many words. A UUID has five.
_MAX_WORDS_IN_ID = 12


def tombstone(sample_id: str) -> str:
    """What the ledger keeps in place of a forgotten ID."""
    return digest("forgotten", sample_id)


def _is_distinctive(sample_id: str) -> bool:
    """Whether an ID is long enough not to be taken for a count, a line number or a word."""
    return len(sample_id) >= (6 if sample_id.isdigit() else 3)


def mask_forgotten(text: str, tombstones: Collection[str]) -> str:
    """Replace forgotten IDs in new text, such as a file's name or an error message.

    >>> mask_forgotten("inbox/Ann_Lee.txt: is empty", {tombstone("Ann_Lee")})
    'inbox/(forgotten).txt: is empty'
    """
    words = list(_WORD.finditer(text)) if tombstones else []
    for first, word in enumerate(words):
        for last in words[first : first + _MAX_WORDS_IN_ID]:
            # An ID may end in a bracket, as a second download's does.
            for end in (last.end(), last.end() + 1):
                before, found, after = text[: word.start()], text[word.start() : end], text[end:]
                if tombstone(found) in tombstones and (
                    _is_distinctive(found) or (before[-1:] in "/'" and after[:1] in "./'")
                ):
                    return f"{before}{FORGOTTEN}){mask_forgotten(after, tombstones)}"
    return text


@dataclass(frozen=True)
class Redactor:
    """Replaces one ID, in any letter case, while the plates that others are on keep their names.

    Attributes:
        pattern: Matches the ID or, as the group `kept`, a name or path that only looks like it.
        in_prose: The same for a reviewer's own words, where a short ID may stand anywhere.
        mark: What stands in its place. It differs for each person, since names and paths are keys.
        kept_names: The plates and batches that keep a name with the ID in it.
    """

    sample_id: str
    pattern: re.Pattern[str]
    in_prose: re.Pattern[str]
    mark: str
    kept_names: list[str]

    @classmethod
    def of(cls, sample_id: str, ledger: Ledger, plates: Mapping[str, list[str] | None]) -> Self:
        """Prepare to redact an ID. `plates` has each stored plate's sample IDs, by digest."""
        forms = {sample_id, *(unicodedata.normalize(form, sample_id) for form in ("NFC", "NFD"))}
        word = f"(?i:{'|'.join(map(re.escape, sorted(forms)))})"
        anywhere = rf"(?<![^\W_]){word}(?![^\W_])"
        # In our own messages, an ID such as `1` is in quotes, or is the name of a file or plate.
        as_name = rf"(?:^|(?<=/)){word}(?=\.[a-zA-Z]|/|$)|(?<=plate ){word}(?= failed)"
        mention = re.compile(anywhere if _is_distinctive(sample_id) else as_name)
        names = set(filter(mention.search, _shared_names(sample_id, mention, ledger, plates)))
        kept = [f"(?<!/){re.escape(name)}" for name in sorted(names, key=len, reverse=True)]
        # Someone else whose ID differs only in letter case.
        everyone = set(ledger.erasure.sample_ids())
        others = set(filter(re.compile(word).fullmatch, everyone)) - {sample_id}
        kept += [rf"'?{re.escape(other)}" for other in sorted(others)]
        # In a reviewer's words, someone else whose ID has this one in it, such as `1-B` beside `1`.
        longer = set(filter(re.compile(anywhere).search, everyone)) - others - {sample_id}
        whole = [rf"{re.escape(other)}(?![^\W_])" for other in sorted(longer)]

        def sparing(spared: list[str], rest: str) -> re.Pattern[str]:
            exact, quoted = f"(?<='){re.escape(sample_id)}(?=')", f"(?<='){word}(?=')"
            return re.compile(f"{exact}|(?P<kept>{'|'.join(spared) or '(?!)'})|{quoted}|{rest}")

        batches = filter(mention.search, (batch.name for batch in ledger.batches.all()))
        return cls(
            sample_id,
            sparing(kept, mention.pattern),
            sparing(kept + whole, anywhere),
            f"{FORGOTTEN}-{ledger.erasure.serial(tombstone(sample_id))})",
            [f"plate {name}" for name in sorted(names) if not Path(name).is_absolute()]
            + [f"batch {name}" for name in batches],
        )

    def text(self, text: str) -> str:
        """Redact a name, a path or one of our messages."""
        return self.pattern.sub(self._replacement, text)

    def cell(self, column: str, text: str) -> str:
        """Redact a value in one of `TEXT_COLUMNS` or `LIST_COLUMNS`."""
        if column in LIST_COLUMNS:
            return ";".join(name for name in text.split(";") if name != self.sample_id)
        if column == "reasons" and " " not in text:  # Codes, and not a failed plate's error.
            return text
        return (self.in_prose if column == "reason" else self.pattern).sub(self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        in_mark = match.string.endswith(f"{FORGOTTEN}-", 0, match.start())
        return match[0] if match["kept"] or in_mark else self.mark

    def record(self, record: dict[str, Any]) -> dict[str, Any]:
        """A batch's plan or provenance with its plates' names and paths redacted."""
        settings = record["settings"] | {"plates": self._plates(record["settings"]["plates"])}
        if "input_checksums" not in record:
            return record | {"settings": settings, "plates": self._plates(record["plates"])}
        return record | {
            "settings": settings,
            **{
                key: {self.text(name): digest for name, digest in record[key].items()}
                for key in ("plates", "input_checksums")
            },
        }

    def _plates(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._plates(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._plates(item) for item in value]
        return self.text(value) if value and key in _NAMING_KEYS else value


def _shared_names(
    sample_id: str, mention: re.Pattern[str], ledger: Ledger, plates: Mapping[str, list[str] | None]
) -> Iterator[str]:
    """The names and paths of every plate but the person's own.

    Theirs is one that nobody else is on, and that they are on or that is named after them.
    """
    yield from ledger.erasure.others_plates(sample_id)
    for plan in ledger.batches.plans().values():
        for plate in plan["plates"]:
            ids = {*(plates.get(plate["digest"]) or ()), *ledger.samples.ids_on(plate["digest"])}
            source = plate["genotypes"] and Path(plate["genotypes"])
            named = mention.search(plate["name"]) or (source and source_name(source) == sample_id)
            if (sample_id in ids or named) and ids <= {sample_id}:
                continue
            yield plate["name"]
            yield from filter(None, (plate["manifest"], plate["sheet"] and plate["sheet"]["path"]))
            if source:
                yield str(source.parent / source_name(source))
