"""The samples table and the regions table: candidates' labels, continents and coordinates."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.errors import InputError, as_configuration
from pipeline.spelling import plain
from pipeline.tables import Table, read_table

log = logging.getLogger(__name__)

PLACE = ["latitude", "longitude"]
_EARTH_RADIUS_KM = 6371

ALIASES = {
    "sample": "sample_id",
    "sample_name": "sample_id",
    "iid": "sample_id",
    "ethnicity": "region",
    "race": "region",
    "lat": "latitude",
    "lon": "longitude",
    "long": "longitude",
    "lng": "longitude",
    "consented": "consent",
}
# Cells that mean "unlabelled". NA is not among them, because it may be North America.
NO_LABEL = ("", "-", "?", ".", "#N/A", "N/A", "n/a")

_REQUIRED = ("sample_id", "region")
_OPTIONAL = ("population", "continent", *PLACE, "consent")


@as_configuration()
def read_labels(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """Read the labelled rows of a samples table.

    Args:
        path: The table.
        columns: The table's own names for any of the columns below.

    Returns:
        `sample_id`, `region`, `population` (by default the region), `continent` (may be empty),
        `latitude`, `longitude` and `consent`. Where the table has a consent column, only a yes
        is consent.
    """
    table = _read_mapped(path, columns)
    table = Table(path, table.rows[~table.text("region").isin(NO_LABEL)])
    if table.rows.empty:
        raise InputError(f"{path}: no sample has a region; fill in that column")
    region, continent = table.names("region"), table.text("continent")
    labelled = Table(path, table.rows[~table.text("population").isin(NO_LABEL)])
    population = labelled.names("population", region).reindex(region.index)
    labels = {
        "sample_id": table.unique("sample_id"),
        "region": region,
        "population": population.fillna(region),
        "continent": continent.mask(continent.isin(NO_LABEL), ""),
        **read_places(table),
        "consent": table.flags("consent").fillna("consent" not in table).astype(bool),
    }
    return pd.DataFrame(labels)


def _read_mapped(path: Path, columns: Mapping[str, str]) -> Table:
    def renamed(names: Sequence[str]) -> list[str]:
        return [columns.get(name, name) for name in names]

    required = list(dict.fromkeys([*renamed(_REQUIRED), *columns.values()]))
    aliases = {alias: name for alias, name in ALIASES.items() if name not in columns}
    table = read_table(path, required, renamed(_OPTIONAL), aliases)
    for name in table.rows:
        if "consent" in name.casefold() and "consent" not in table and "consent" not in columns:
            raise InputError(
                f"{path}: the column {name!r} looks like consent; name it consent, or map it "
                "under the source's `columns`"
            )
    mapped = {ours: table.rows[theirs] for ours, theirs in columns.items()}
    return Table(path, table.rows.assign(**mapped))


@as_configuration()
def read_regions(path: Path) -> pd.DataFrame:
    """Read `continent`, `latitude`, `longitude`, `name`, `description` and `people`, by region."""
    optional = ["continent", *PLACE, "name", "description", "people"]
    table = read_table(path, ["region"], optional, ALIASES)
    continent = table.text("continent")
    regions = read_places(table).assign(
        continent=continent.mask(continent.isin(NO_LABEL), ""),
        name=table.text("name"),
        description=table.text("description"),
        people=table.numbers("people", whole=True),
    )
    names = table.text("region", required=True)
    table.refuse(names.map(plain).duplicated(), "region", "an earlier row has it; keep one")
    return regions.set_index(names)


def describe_regions(samples: pd.DataFrame, given: pd.DataFrame | None) -> pd.DataFrame:
    """Return the table of a panel's regions, ordered by continent and name.

    Args:
        samples: Rows of `read_labels`. Their regions are the ones described.
        given: The user's table, from `read_regions`. What it leaves out comes from the members:
            their majority continent and mean coordinates. A region with no continent is its own.
    """
    names = pd.Index(samples["region"].unique(), name="region")
    columns = ["continent", *PLACE, "name", "description"]
    if (again := names.map(plain).duplicated()).any():
        raise InputError(f"region {names[again][0]} is spelt in two ways; keep to one")
    if given is not None:
        given = given.set_axis(_respell(pd.Series(given.index), names))
    regions = (pd.DataFrame(columns=columns) if given is None else given).reindex(names)[columns]
    if given is not None and len(unlisted := names.difference(given.index)):
        log.warning("The regions table does not list %s", ", ".join(unlisted))
    places = regions[PLACE].astype(float).fillna(mean_places(samples, samples["region"]))
    spellings = (
        pd.concat([regions["continent"].dropna(), samples["continent"]]).value_counts().index
    )
    regions["continent"] = _respell(regions["continent"].fillna(""), spellings)
    stated = _respell(samples["continent"], spellings)
    named = stated[stated != ""].groupby(samples["region"])
    continents = [
        continent
        or (
            _majority_continent(region, named.get_group(region))
            if region in named.groups
            else region
        )
        for region, continent in regions["continent"].items()
    ]
    regions = regions.assign(
        continent=pd.Series(continents, names, str),
        **regions[["name", "description"]].fillna("").astype(str),
        **places,
    )
    return regions.reset_index().sort_values(["continent", "region"], ignore_index=True)


def _respell(names: pd.Series, known: Iterable[str]) -> pd.Series:
    """Replace each name by the first of `known` that differs only in case or spacing."""
    spellings = {plain(name): name for name in reversed(list(known))}
    return names.map(lambda name: spellings.get(plain(name), name)).astype(str)


def _majority_continent(region: str, continents: pd.Series) -> str:
    votes = continents.value_counts()
    if len(votes) > 1:
        problem = f"region {region}'s samples name several continents ({', '.join(votes.index)})"
        if 2 * votes.iloc[0] <= len(continents):
            raise InputError(f"{problem}; correct them, or settle it in the regions table")
        log.warning("The %s; most say %s, so that is used", problem, votes.index[0])
    return str(votes.index[0])


def read_places(table: Table) -> pd.DataFrame:
    """Read `latitude` and `longitude` in degrees: both or neither. Longitudes may reach 360."""
    latitude, longitude = table.numbers("latitude"), table.numbers("longitude")
    table.refuse(latitude.abs() > 90, "latitude", "write degrees from -90 to 90")
    table.refuse((longitude < -180) | (longitude > 360), "longitude", "write degrees, -180 to 180")
    table.refuse(latitude.isna() & longitude.notna(), "latitude", "give it, as longitude is given")
    table.refuse(longitude.isna() & latitude.notna(), "longitude", "give it, as latitude is given")
    longitude = longitude.mask(longitude > 180, longitude - 360)
    return pd.DataFrame({"latitude": latitude, "longitude": longitude})


def mean_places(places: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Return each group's mean coordinates, averaged on the sphere to allow for the date line."""
    known = places[PLACE].dropna()
    sums = pd.DataFrame(_unit_vectors(known.to_numpy()), known.index).groupby(groups).sum()
    x, y, z = sums.to_numpy().T
    angles = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T
    return pd.DataFrame(angles.round(6), sums.index, PLACE)


def distances_km(first: Floats, second: Floats) -> Floats:
    """Return the great-circle distances between two arrays of (latitude, longitude) rows."""
    cosines = (_unit_vectors(first) @ _unit_vectors(second).T).clip(-1, 1)
    return np.asarray(_EARTH_RADIUS_KM * np.arccos(cosines))


def _unit_vectors(places: Floats) -> Floats:
    latitude, longitude = np.radians(places.astype(float)).T
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1)
