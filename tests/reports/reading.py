"""Pages as trees, for tests that need no browser."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

AWKWARD = "<b>&amp;\"'$(id)`{{1}}"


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


def read(path):
    return parse(path.read_text(encoding="utf-8")).find(".//main")


def text(element):
    return "".join(element.itertext())


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def chart_rows(element):
    """Each row's value and extent, by its label."""
    rows = (row for row in of_class(element, "row") if row.get("class") in ("row", "row total"))
    return {row[0].text: (text(row[2]), text(row[3])) for row in rows}


def commands(page):
    return [text(command[1]) for command in of_class(page, "command")]
