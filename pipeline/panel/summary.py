"""What a panel is called and how large it is, from one small file."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from pipeline.errors import StorageError, UsageError, require_format
from pipeline.files import faults

FORMAT_VERSION = 1
SUMMARY_FILE = "panel.json"
STORE = "panel.zarr"


@dataclass(frozen=True)
class PanelSummary:
    """A panel's identity. `checksum` covers its SNPs, regions, references and their calls."""

    name: str
    version: str
    checksum: str
    snps: int
    references: int
    regions: int


def describe_panel(path: Path) -> PanelSummary:
    """Read the summary of the panel in the folder `path`.

    Raises:
        UsageError: There is no panel there.
        StorageError: The summary is damaged, or from a newer release.
    """
    if not (path / SUMMARY_FILE).exists() and not (path / STORE).exists():
        raise UsageError(f"{path}: no panel here; check the path, or run `pipeline panel build`")
    try:
        values = json.loads((path / SUMMARY_FILE).read_bytes())
        require_format(path, values["format_version"], FORMAT_VERSION)
        return PanelSummary(*(values[field.name] for field in fields(PanelSummary)))
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise _damaged(f"{path / SUMMARY_FILE} is missing or damaged") from error


def write_summary(summary: PanelSummary, folder: Path) -> None:
    values = {"format_version": FORMAT_VERSION, **asdict(summary)}
    (folder / SUMMARY_FILE).write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")


def require_sound(folder: Path, only: str = "") -> None:
    """Refuse a panel that has changed since it was sealed, in the files that start with `only`."""
    if found := faults(folder, only):
        raise _damaged(found[0])


def _damaged(fault: str) -> StorageError:
    return StorageError(f"{fault}; restore the panel from a backup or build it again")
