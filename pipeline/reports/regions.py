"""How regions appear on pages: which are shown, their display names, and their colours."""

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

LEAST_SHOWN = 0.005
"""A share has a row of its own if it would round to 1%."""

INK = "#1f2933"
NEUTRAL = "#8796a5"
ACCENT = "#2b6a8f"
ALERT = "#c2371f"

# The populations and super-populations of 1000 Genomes, shortened from its descriptions.
_THOUSAND_GENOMES = {
    "AFR": "Africa",
    "ACB": "African Caribbean in Barbados",
    "ASW": "African American",
    "ESN": "Esan in Nigeria",
    "GWD": "Mandinka in The Gambia",
    "LWK": "Luhya in Kenya",
    "MSL": "Mende in Sierra Leone",
    "YRI": "Yoruba in Nigeria",
    "AMR": "The Americas",
    "CLM": "Colombian",
    "MXL": "Mexican American",
    "PEL": "Peruvian",
    "PUR": "Puerto Rican",
    "EAS": "East Asia",
    "CDX": "Dai in China",
    "CHB": "Han Chinese in Beijing",
    "CHS": "Southern Han Chinese",
    "JPT": "Japanese",
    "KHV": "Kinh in Vietnam",
    "EUR": "Europe",
    "CEU": "Northern and Western European",
    "FIN": "Finnish",
    "GBR": "British",
    "IBS": "Iberian in Spain",
    "TSI": "Tuscan in Italy",
    "SAS": "South Asia",
    "BEB": "Bengali in Bangladesh",
    "GIH": "Gujarati",
    "ITU": "Telugu",
    "PJL": "Punjabi in Pakistan",
    "STU": "Sri Lankan Tamil",
}

# These differ in lightness too, so that they stay apart under the common colour blindnesses.
HUES = ("#e39b17", "#c4461c", "#1b9a7a", "#2466b3", "#cf7fb4", "#6cbdea", "#5b2a72", "#3d3d3d")
# The range of the shades of one hue, chosen so that neighbours differ under each dichromacy.
_LIGHTNESS = (0.27, 0.72)
_LIGHTNESS_STEP = 0.15
_HUE_SPREAD = 0.06
_SATURATION = 0.72
# A light green glares at a saturation that suits the other hues.
_GREEN_SATURATION = 0.48


def display_names(regions: pd.DataFrame) -> dict[str, str]:
    """Return the name that people know for each region and continent of a regions table.

    It is the table's `name`, else the name of a 1000 Genomes code, else the code itself.

    >>> display_names(pd.DataFrame({"region": ["LWK", "Fiji"], "continent": ["AFR", "Fiji"]}))
    {'AFR': 'Africa', 'Fiji': 'Fiji', 'LWK': 'Luhya in Kenya'}
    """
    codes = *regions["continent"], *regions["region"]
    given = zip(regions["region"], regions.get("name", ()), strict=False)
    known = {code: _THOUSAND_GENOMES.get(code, code) for code in codes}
    return known | {code: name for code, name in given if name}


@dataclass(frozen=True)
class Palette:
    """Colours by name, and each continent's regions. All are in alphabetical order."""

    continents: dict[str, str]
    regions: dict[str, str]
    members: dict[str, list[str]]


def palette(regions: Iterable[str], continents: Iterable[str]) -> Palette:
    """The colours of a panel's regions, given each one's continent. Their order does not matter."""
    members: dict[str, list[str]] = {}
    for continent, region in sorted(set(zip(continents, regions, strict=True))):
        members.setdefault(continent, []).append(region)
    hues = dict(zip(members, distinct(len(members)), strict=True))
    shaded = {
        region: shade
        for continent, names in members.items()
        for region, shade in zip(names, _shades(hues[continent], len(names)), strict=True)
    }
    return Palette(hues, shaded, members)


def distinct(count: int) -> list[str]:
    """Colours for unrelated things. When the hues run out, each is used in several shades."""
    shades = [_shades(hue, -(-count // len(HUES))) for hue in HUES]
    return [shades[number % len(HUES)][number // len(HUES)] for number in range(count)]


def tint(colour: str, strength: float) -> str:
    """A colour mixed with white: 0 is white, and 1 the colour itself."""
    return _written(1 - strength * (1 - channel) for channel in _channels(colour))


def _shades(colour: str, count: int) -> list[str]:
    """Dark and light shades take turns, so that neighbours in a stacked bar differ."""
    if count <= 1:
        return [colour]
    hue, lightness, saturation = colorsys.rgb_to_hls(*_channels(colour))
    darkest, lightest = _LIGHTNESS
    spread = min(_LIGHTNESS_STEP * count, lightest - darkest)
    start = min(max(lightness - spread / 2, darkest), lightest - spread)
    ranks = [number // 2 + number % 2 * ((count + 1) // 2) for number in range(count)]
    return [
        _written(
            colorsys.hls_to_rgb(
                hue + _HUE_SPREAD * (number / (count - 1) - 0.5) * (count > 2),
                start + spread * rank / (count - 1),
                min(saturation, _GREEN_SATURATION if 0.2 < hue < 0.5 else _SATURATION),
            )
        )
        for number, rank in enumerate(ranks)
    ]


def _channels(colour: str) -> list[float]:
    return [channel / 255 for channel in bytes.fromhex(colour[1:])]


def _written(channels: Iterable[float]) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
