"""Positions on standard microplates."""

import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase

LAYOUTS = ((8, 12), (16, 24))
"""Rows and columns of the 96-well and 384-well plates."""

_WELL = re.compile(r"([A-Z])0*([1-9][0-9]?)")


def well_names(rows: int, columns: int) -> list[str]:
    """A plate's wells, row by row. Turning the plate by 180 degrees reverses the list."""
    return [f"{row}{column + 1:02}" for row in ascii_uppercase[:rows] for column in range(columns)]


def place_wells(wells: Sequence[str]) -> tuple[tuple[int, int], list[int | None]]:
    """The smallest layout that holds all the wells, and each one's place in its `well_names`.

    Wells are written as `A1` or `A01`. One that is unreadable or named twice has no place, and
    none has if no layout holds them all.

    >>> place_wells(["b1", "A02", "?"])
    ((8, 12), [12, 1, None])
    """
    matches = [_WELL.fullmatch(well.strip().upper()) for well in wells]
    names = [f"{match[1]}{int(match[2]):02}" if match else "" for match in matches]
    uses = Counter(filter(None, names))
    for layout in LAYOUTS:
        places = {name: place for place, name in enumerate(well_names(*layout))}
        if uses.keys() <= places.keys():
            return layout, [places[name] if uses[name] == 1 else None for name in names]
    return LAYOUTS[-1], [None] * len(wells)


def opposite_wells(wells: Sequence[str]) -> list[int | None]:
    """For each well, the index of the one that takes its place if the plate is turned round.

    It is None where a well has no place, or its opposite is not listed.
    """
    (rows, columns), places = place_wells(wells)
    facing = {rows * columns - 1 - at: n for n, at in enumerate(places) if at is not None}
    return [None if at is None else facing.get(at) for at in places]
