"""Replacing a plate's or a batch's folder, and keeping what users have put in it.

A file is ours if the folder's listing names it. A listing can be damaged, and a forgotten person's
rows and page must go even then, so our files are also recognised by their names and content.
"""

import html
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.files import (
    DRAFT,
    LISTING,
    atomic,
    file_digest,
    file_stem,
    read_listing,
    recover,
    seal,
    write_listing,
)
from pipeline.results import ANCESTRY_STORE, COLUMNS, PAIR, RANGED
from pipeline.workspace.fingerprints import FINGERPRINTS, SEGMENT_INDEX
from pipeline.workspace.layout import PROVENANCE, STORE, SYSTEM_FILES, Workspace

LEFT_OUT, TOMBSTONES, BLANKED = "left_out.txt", "tombstones.txt", "blanked.json"
"""What a plate's folder records of the people who were erased from it."""

# Every release writes these, so no user's file can have had one of their names.
_FIXED_NAMES = (
    *(FINGERPRINTS, SEGMENT_INDEX, LEFT_OUT, TOMBSTONES, BLANKED),
    *(PROVENANCE, "report.html", "authenticity.tsv", "ancestry.tsv", "continents.tsv"),
)
_FIRST_COLUMNS = 5
_HEADINGS = {
    f"{table}.tsv": "\t".join(columns[:_FIRST_COLUMNS]).encode()
    for table, columns in (COLUMNS | {"groups": [*PAIR[:2], "group", "continent"]}).items()
}
_ARRAYS = {
    ANCESTRY_STORE: (
        f"(continent_)?({'|'.join(RANGED)}|bootstrap)|sample_id|plate|(region_)?continent|region"
    ),
    STORE: (
        "call_(genotype(_mask|_phased)?|PL|GQ|masked)|sample_(id|sex|father|mother|from_vcf)"
        "|variant_(id|allele|contig|position|length|filter|END)|(contig|filter)_id"
        "|filter_description|region_index"
    ),
}
_ZARR_KEY = re.compile(
    "|".join(
        rf"{re.escape(store)}/(\.z(group|attrs|metadata)|({arrays})/(\.z(array|attrs)|\d+(\.\d+)*))"
        for store, arrays in _ARRAYS.items()
    )
)
_PAGE_TITLE = re.compile(r'(?s)Content-Security-Policy".*<title>Ancestry estimate: (.*?)</title>')
_HEAD_BYTES = 4096


@contextmanager
def publishing(
    workspace: Workspace, folder: Path, scratch: Path | None = None, *, sealed: bool = False
) -> Iterator[Path]:
    """Yield an empty draft of a plate's or a batch's folder, which then replaces `folder`.

    Files that users have added to `folder` are carried over, and are not checksummed. One whose
    name the draft has taken, as a newer release's table may, gains `kept-` in front.

    Args:
        scratch: As for `atomic`.
        sealed: The caller writes the draft's listing itself.
    """
    recover(folder)
    # A folder that was moved to another disk and linked to is replaced where it is.
    with atomic(folder.resolve(), None if folder.is_symlink() else scratch) as draft:
        draft.mkdir()
        yield draft
        if not sealed:
            seal(draft)
        workspace.restrict(draft)
        for path in added_files(folder):
            copy = _free_place(draft, path.relative_to(folder))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)


def _free_place(draft: Path, wanted: Path) -> Path:
    place = draft
    for depth, name in enumerate(wanted.parts, 1):
        place /= name
        while os.path.lexists(place) and (
            depth == len(wanted.parts) or place.is_symlink() or not place.is_dir()
        ):
            place = place.with_name(f"kept-{place.name}")
    return place


def add_file(folder: Path, name: str, content: bytes) -> None:
    """Add a derived file to a sealed folder. The caller is the folder's only writer."""
    with atomic(folder / name) as draft:
        draft.write_bytes(content)
    write_listing(folder, read_listing(folder) | {name: file_digest(folder / name)})


def added_files(folder: Path) -> list[Path]:
    """The files in a sealed folder that we did not put there."""
    return [folder / name for name in _unlisted(folder) if not _is_ours(folder, name)]


def own_files(folder: Path) -> list[str]:
    """The relative paths of our files in a sealed folder, whether or not its listing has them."""
    return [*read_listing(folder), *(n for n in _unlisted(folder) if _is_ours(folder, n))]


def _unlisted(folder: Path) -> list[str]:
    listed = {*read_listing(folder), LISTING}
    found = (
        os.path.normpath(f"{place}/{name}")
        for parent, _, names in folder.walk()
        for place in [parent.relative_to(folder)]
        for name in names
        if name not in SYSTEM_FILES and not DRAFT.fullmatch(name)
    )
    return sorted(name for name in found if name not in listed)


def _is_ours(folder: Path, name: str) -> bool:
    path = folder / name
    if path.is_symlink():
        return False
    if name in _FIXED_NAMES or _ZARR_KEY.fullmatch(name):
        return True
    if name in _HEADINGS:
        return _head(path).startswith(_HEADINGS[name])
    if path.parent != folder / "reports" or path.suffix != ".html":
        return False
    # A user's copy of a page has our title too, but not the name that goes with it.
    title = _PAGE_TITLE.search(_head(path).decode(errors="replace"))
    return bool(title and file_stem(html.unescape(title[1])) == path.stem.partition("@")[0])


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
