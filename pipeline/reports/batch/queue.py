"""What waits for a person, and the commands that settle it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from pipeline.codes import UNCLEARABLE
from pipeline.reports import blocks
from pipeline.reports.batch.statuses import Row, findings
from pipeline.reports.markup import Content, counted, join, listed, tag
from pipeline.results import BatchResults

_MOST_LISTED = 200
_MOST_OPEN = 3
_MOST_TWINS = 3
_ACTIONS = {
    "clear": ("Clear", "Checked and accepted"),
    "recollect": ("Recollect", "New DNA needed"),
}


class Queue:
    """A batch's open questions. The flagged samples of a held plate are listed under it."""

    def __init__(self, results: BatchResults, workspace: Path) -> None:
        samples, plates = results.samples, results.plates.to_dict("records")
        self.batch, self.workspace = results.provenance["batch"], workspace
        self.estimated, self.total = results.ancestry.sizes["sample"], len(samples)
        self.studies = len(results.authenticity)
        # A rejected plate stays `held`, but its sound samples have become `recollect`.
        sound = samples[samples["reasons"] == ""]
        rejected = set(sound["plate"][sound["status"] == "recollect"])
        rejected -= set(sound["plate"][sound["status"] == "held"])
        rejected &= {plate["plate"] for plate in plates if plate["status"] == "held"}
        self.failed = [plate for plate in plates if plate["status"] == "failed"]
        self.held = [p for p in plates if p["status"] == "held" and p["plate"] not in rejected]
        self.on_held: dict[str, list[Row]] = {plate["plate"]: [] for plate in self.held}
        self.loose: dict[str, list[Row]] = {"review": [], "recollect": []}
        for sample in samples[samples["reasons"] != ""].to_dict("records"):
            if sample["status"] in self.loose and sample["plate"] not in rejected:
                self.on_held.get(sample["plate"], self.loose[sample["status"]]).append(sample)
        self.twins = defaultdict[tuple[str, str], list[str]](list)
        copies = results.relatives[results.relatives["relationship"] == "duplicate"]
        for pair in copies[copies["other_source"] != "panel"].itertuples():
            one, other = (pair.sample_id, pair.plate), (pair.other_id, pair.other_plate)
            self.twins[one].append(" on ".join(other))
            self.twins[other].append(" on ".join(one))

    def summary(self) -> str:
        review, recollect = (len(samples) for samples in self.loose.values())
        waiting = {
            "{} that could not be read": (len(self.failed), "plate"),
            "{} on hold": (len(self.held), "plate"),
            "{} to review": (review, "other sample" if self.held else "sample"),
            "{} to recollect": (recollect, "sample"),
        }
        parts = [text.format(counted(*what)) for text, what in waiting.items() if what[0]]
        done = ""
        if self.total:
            done = f"Estimated {self.estimated:,} of {counted(self.total, 'sample')}."
        elif self.studies:
            done = f"Analysed {counted(self.studies, 'study', 'studies')}."
        left = f"Waiting for you: {listed(parts)}." if parts else "Nothing needs a decision."
        return f"{done} {left}".strip()

    def decisions(self) -> Iterator[Content]:
        if self.failed:
            yield blocks.heading("Plates that could not be read")
            yield blocks.bullets((tag("b", p["plate"]), ": ", p["reasons"]) for p in self.failed)
            yield blocks.paragraph("Mend the files, and submit the batch's YAML file again.")
            yield self._command("Its log", "logs", self.batch)
        if self.held:
            yield blocks.heading("Held plates")
            held = (self._plate(plate, n < _MOST_OPEN) for n, plate in enumerate(self.held))
            yield blocks.shortened(held, "held plate")
        for status, title in (
            ("review", "Samples to review"),
            ("recollect", "Samples to recollect"),
        ):
            if samples := self.loose[status]:
                yield blocks.heading(title)
                yield self._samples(samples, _MOST_LISTED, len(samples) <= _MOST_OPEN)
        if self.held or any(self.loose.values()):
            yield blocks.heading("Afterwards")
            yield blocks.paragraph(
                "Put your own reason in each command; the ledger keeps it. This page and the "
                "results change at the next nightly run, or when you resume the batch."
            )
            yield self._command("Resume", "resume", self.batch)
            yield self._command("What is left", "review", "list")

    def _plate(self, plate: Row, opened: bool) -> Markup:
        name, flagged = plate["plate"], self.on_held[plate["plate"]]
        return blocks.fold(
            blocks.line(name, counted(plate["samples"], "sample"), plate["note"]),
            (self._decision(action, "--plate", name) for action in _ACTIONS),
            flagged
            and blocks.fold(
                f"{counted(len(flagged), 'sample')} on it will stay flagged if it is cleared",
                self._samples(flagged, max(_MOST_LISTED // len(self.held), _MOST_OPEN), False),
            ),
            opened=opened,
        )

    def _sample(self, sample: Row, opened: bool) -> Markup:
        subject = "--sample", sample["sample_id"], "--plate", sample["plate"]
        clearable = UNCLEARABLE.isdisjoint(sample["reasons"].split(";"))
        place = f"{sample['plate']} {sample['well']}"
        return blocks.fold(
            blocks.line(sample["sample_id"], place, self._evidence(sample)),
            self._decision("clear", *subject) if clearable else None,
            self._decision("recollect", *subject),
            opened=opened,
        )

    def _samples(self, samples: list[Row], limit: int, all_open: bool) -> Iterator[Markup]:
        entries = (self._sample(row, all_open or n == 0) for n, row in enumerate(samples[:limit]))
        yield blocks.shortened(entries, "sample")
        if len(samples) > limit:
            more = f"And {len(samples) - limit:,} more, which "
            yield blocks.paragraph(more, tag("code", "pipeline review list"), " shows.")

    def _evidence(self, sample: Row) -> Markup:
        twins = self.twins.get((sample["sample_id"], sample["plate"]), [])[:_MOST_TWINS]
        detail = [f"Matches {', '.join(twins)}." if twins else "", sample["note"]]
        codes = tag("code", sample["reasons"].replace(";", ", "))
        return join(findings(sample), tag("small", codes, " ", " ".join(detail)))

    def _decision(self, action: str, *subject: str) -> Markup:
        purpose, reason = _ACTIONS[action]
        words = "review", action, *subject, "--batch", self.batch
        return self._command(purpose, *words, last=("--reason", reason))

    def _command(self, purpose: str, *words: str, last: tuple[str, ...] = ()) -> Markup:
        return blocks.command(
            ("pipeline", *words, "--workspace", str(self.workspace), *last), purpose
        )
