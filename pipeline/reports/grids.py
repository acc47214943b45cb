"""A table of shaded cells, such as the confusion between regions."""

import math
from collections.abc import Mapping

import pandas as pd
from markupsafe import Markup

from pipeline.reports.blocks import scrolling, swatch
from pipeline.reports.colours import tint
from pipeline.reports.markup import tag

_SHADE = "#17496b"
# Text is white on a stronger shade than this, which keeps its contrast over 4.5 to 1.
_DARK = 0.72


def confusion_grid(
    shares: pd.DataFrame, row_title: str, column_title: str, colours: Mapping[str, str] = {}
) -> Markup:
    """Shares from 0 to 1 as whole percentages, labelled by the index and the columns."""

    def label(name: str) -> Markup:
        return tag("span", swatch(colours[name], name) if name in colours else name, title=name)

    corner = tag("td", tag("span", f"Columns: {column_title}"), tag("span", f"Rows: {row_title}"))
    head = tag("tr", corner, (tag("th", label(name), scope="col") for name in shares.columns))
    rows = (
        tag(
            "tr",
            tag("th", label(name), scope="row"),
            (_cell(v, f"{name}: {v:.1%} {to}") for to, v in zip(shares, values, strict=True)),
        )
        for name, values in zip(shares.index, shares.to_numpy(float), strict=True)
    )
    return scrolling(tag("table", tag("thead", head), tag("tbody", rows), class_="grid"))


def _cell(share: float, title: str) -> Markup:
    if math.isnan(share) or round(100 * share) == 0:
        return tag("td")
    # The square root lets a leak of a few percent be seen.
    strength = math.sqrt(min(abs(share), 1))
    style = f"background:{tint(_SHADE, strength)}" + (";color:#fff" if strength > _DARK else "")
    return tag("td", f"{100 * share:.0f}", style=style, title=title)
