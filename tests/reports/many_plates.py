"""A large batch's results, made by repeating a small one's."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.results import BatchResults


def many_plates(results: BatchResults, plates: int) -> BatchResults:
    def copies(table: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([table.assign(plate=f"P{n}") for n in range(plates)], ignore_index=True)

    tables = ("samples", "plates", "relatives", "alignment")
    everyone = np.tile(np.arange(results.ancestry.sizes["sample"]), plates)
    return replace(
        results,
        ancestry=results.ancestry.isel(sample=everyone),
        **{name: copies(getattr(results, name)) for name in tables},
    )
