"""Places on the globe, as (latitude, longitude) in degrees along the last axis."""

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.tables import Table

PLACE = ["latitude", "longitude"]
_EARTH_RADIUS_KM = 6371


def read_places(table: Table) -> pd.DataFrame:
    """A table's `latitude` and `longitude`: both or neither. Longitudes may run from 0 to 360."""
    latitude, longitude = table.numbers("latitude"), table.numbers("longitude")
    table.refuse(latitude.abs() > 90, "latitude", "write degrees from -90 to 90")
    table.refuse((longitude < -180) | (longitude > 360), "longitude", "write degrees, -180 to 180")
    table.refuse(latitude.isna() & longitude.notna(), "latitude", "give it, as longitude is given")
    table.refuse(longitude.isna() & latitude.notna(), "longitude", "give it, as latitude is given")
    longitude = longitude.mask(longitude > 180, longitude - 360)
    return pd.DataFrame({"latitude": latitude, "longitude": longitude})


def mean_places(places: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """The centre of each group's known places, on the sphere, so the date line does no harm."""
    known = places[PLACE].dropna()
    sums = pd.DataFrame(_vectors(known.to_numpy()), known.index).groupby(groups).sum()
    x, y, z = sums.to_numpy().T
    angles = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T
    return pd.DataFrame(angles.round(6), sums.index, PLACE)


def distances_km(first: Floats, second: Floats) -> Floats:
    """Great-circle distances, shaped (first, second)."""
    cosines = (_vectors(first) @ _vectors(second).T).clip(-1, 1)
    return np.asarray(_EARTH_RADIUS_KM * np.arccos(cosines))


def _vectors(places: Floats) -> Floats:
    latitude, longitude = np.radians(places.astype(float)).T
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1)
