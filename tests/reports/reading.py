"""Pages as trees, and the checks that every page must pass, for tests that need no browser."""

import re
from collections import Counter
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np

AWKWARD = "<b>&amp;\"'$(id)`{{1}}$"


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag in ("meta", "link"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(html):
    parser = _Parser()
    parser.feed(f"<root>{html}</root>")
    return parser.tree.close()


def checked(html):
    """Return a page's `<main>`, after checking its tags, links, labels and words."""
    page = parse(html).find(".//main")
    ids = Counter(each.get("id") for each in page.iter() if each.get("id"))
    assert [name for name, count in ids.items() if count > 1] == []
    assert set(re.findall(r'(?:href="|url\()#([\w-]+)', html)) <= set(ids)
    assert all(svg.get("aria-label") or svg.get("aria-hidden") for svg in page.iter("svg"))
    assert all(len(section) > 1 for section in page.iter("section"))
    words = set(re.findall(r"[\w<>]+", " ".join(page.itertext())))
    assert not words & {"nan", "NaN", "None", "<NA>", "ethnicity", "race", "gender"}
    return page


def read(path):
    return checked(path.read_text(encoding="utf-8"))


def text(element):
    return " ".join("".join(element.itertext()).split())


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def rows(element):
    """The cells of each row of the tables in an element, by the row's name. Bars are left out."""
    return {
        text(row[0]): [text(cell) for cell in row[1:] if cell.get("class") != "bar"]
        for row in element.findall(".//tbody/tr")
        if row[0].tag == "th"
    }


def shares(page):
    """A personal page's table: (code, percent, range, regions) for each continent."""

    def figures(row):
        value = text(row[2])
        return row.get("data-code"), 0 if value == "<1%" else int(value[:-1]), text(row[3])

    bodies = of_class(page, "shares")[0].findall("tbody")
    return [(*figures(body[0]), [*map(figures, of_class(body, "region"))]) for body in bodies]


def box_means(figure):
    """The mean that a box plot writes beside each name."""
    texts = [text(each) for each in figure.iter("text")]
    # Three ticks and the axis's label come first, and the means' heading last.
    names, means = np.split(np.array(texts[4:-1], object), 2)
    return dict(zip(names, means, strict=True))


def commands(page):
    return [command[1].text for command in of_class(page, "command")]
