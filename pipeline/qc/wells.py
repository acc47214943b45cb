"""Positions on standard microplates."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

LAYOUTS = ((8, 12), (16, 24))
"""Rows and columns of the 96-well and 384-well plates."""

_WELL = re.compile(r"([A-Z])0*([1-9][0-9]?)")


def well_names(rows: int, columns: int) -> list[str]:
    """A plate's wells, row by row. Turning the plate by 180 degrees reverses the list."""
    return [f"{row}{column + 1:02}" for row in ascii_uppercase[:rows] for column in range(columns)]


def opposite_wells(wells: Sequence[str]) -> list[int | None]:
    """For each well, the index of the one that takes its place if the plate is turned round.

    Wells are written as `A1` or `A01`, on the smallest layout that holds them all. The answer is
    None where a well is unreadable or named twice, or its opposite is not listed.
    """
    matches = [_WELL.fullmatch(well.strip().upper()) for well in wells]
    names = [f"{match[1]}{int(match[2]):02}" if match else None for match in matches]
    for layout in LAYOUTS:
        plate = well_names(*layout)
        if set(names) <= {*plate, None}:
            index = {name: names.index(name) for name in plate if names.count(name) == 1}
            facing = dict(zip(plate, reversed(plate), strict=True))
            return [index.get(facing[name]) if name in index else None for name in names]
    return [None] * len(wells)
