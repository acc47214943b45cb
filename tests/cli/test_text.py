import re

import pandas as pd

from cli.text.person import share_lines


def ranged(estimates, **columns):
    table = pd.DataFrame({"estimate": estimates, **columns})
    return table.assign(low=table["estimate"], high=table["estimate"])


def test_each_level_of_a_persons_bars_adds_up():
    continents = ranged([0.496, 0.496, 0.004, 0.004], continent=[*"ABCD"])
    regions = ranged(
        [0.167, 0.166, 0.163, 0.496, 0.004, 0.004],
        region=["A1", "A2", "A3", *"BCD"],
        continent=[*"AAABCD"],
    )
    groups = ranged([0.33], group="A1 or A3", regions="A1;A3", continent="A")
    lines = share_lines(continents, regions, groups)[1:-2]
    assert [re.sub(r" +(\d+)% [█·]+", r": \1,", line, count=1) for line in lines] == [
        "A: 50, about 50%",
        "  A1 or A3: 33, about 33%",
        "    A1: 17, about 17%",
        "    A3: 16, about 16%",
        "  A2: 17, about 17%",
        "B: 49, 49% to 50%",
        "Traces: 1,",
    ]


def test_a_long_name_wraps_and_leaves_the_bars_in_a_terminal():
    name = " or ".join(f"People of region {number}" for number in range(4))
    regions = ranged([1.0], region="A1", continent="A", name=name)
    _, first, *rest = share_lines(ranged([1.0], continent="A"), regions)[:-2]
    assert max(map(len, rest)) <= 88
    assert rest[0].index("█") == first.index("█")
    assert " ".join(line.partition("100%")[0].strip() for line in rest) == name
