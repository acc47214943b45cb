"""Rebuild the shipped genetic maps from SHAPEIT 4's; see README.md beside this file."""

import sys
import tarfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers
from pipeline.genotypes.genetic_map import (
    BUILDS,
    LANDMARK_SPACING,
    MAPPED_CONTIGS,
    MAPS_FOLDER,
    STORED_STEPS_PER_CM,
)

# The most that thinning moves any position. A typical hotspot is ten times as large.
TOLERANCE_CM = 0.005


def thin(positions: Integers, cm: Floats) -> Integers:
    """The rows that keep the map within `TOLERANCE_CM`, by Douglas and Peucker's splitting."""
    kept, pending = [0], [(0, len(cm) - 1)]
    while pending:
        first, last = pending.pop()
        line = np.interp(positions[first:last], positions[[first, last]], cm[[first, last]])
        errors = np.abs(cm[first:last] - line)
        if errors.max() > TOLERANCE_CM:
            worst = first + int(errors.argmax())
            pending += [(worst, last), (first, worst)]
        else:
            kept.append(last)
    return np.array(kept)


def rebuild(source: Path) -> None:
    """Write a file for each build, from the folder of `genetic_maps.b37.tar.gz` and its twin."""
    for build in BUILDS:
        tag = build.replace("GRCh", "b")
        parts = defaultdict(list)
        with tarfile.open(source / f"genetic_maps.{tag}.tar.gz") as archive:
            for contig in MAPPED_CONTIGS:
                file = archive.extractfile(f"chr{contig}.{tag}.gmap.gz")
                table = pd.read_csv(file, sep="\t", compression="gzip")
                positions, cm = table["pos"].to_numpy(), table["cM"].to_numpy()
                knots = thin(positions, cm)
                columns = {
                    "positions": positions[knots],
                    "centimorgans": np.rint(cm[knots] * STORED_STEPS_PER_CM),
                    "landmarks": positions[positions % LANDMARK_SPACING == 0] // LANDMARK_SPACING,
                }
                for name, values in columns.items():
                    parts[name].append(values)
        arrays: dict[str, Any] = {}
        for name, chromosomes in parts.items():
            arrays[name] = np.diff(np.concatenate(chromosomes), prepend=0).astype(np.int32)
            arrays[f"{name}_counts"] = np.array(list(map(len, chromosomes)))
        np.savez_compressed(MAPS_FOLDER / f"{build}.npz", **arrays)


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]))
