"""What the tests read from a page in the browser, and what they ask of every page."""

CHART_ROWS = """rows => rows.map(row =>
    [row.children[0].firstChild.textContent, row.children[2].innerText, row.children[3].innerText])
"""
TABLE_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
OVERLAPPING_LABELS = """() => [...document.querySelectorAll('.labels')].flatMap(group => {
    const all = [...group.children].map(text => [text.textContent, text.getBoundingClientRect()]);
    return all.filter(([, a], n) => all.slice(0, n).some(([, b]) =>
        a.left + 2 < b.right && b.left + 2 < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom
    )).map(([name]) => name);
})"""
CLIPPED_TEXT = """() => [...document.querySelectorAll('.scale text, .name, figcaption, summary')]
    .filter(each => {
        const box = each.getBoundingClientRect();
        const spills = each instanceof HTMLElement && each.scrollWidth > each.clientWidth + 1;
        return spills || box.left < 0 || box.right > innerWidth;
    }).map(each => each.textContent)
"""


def assert_well_made(tab):
    assert tab.evaluate("document.documentElement.scrollWidth") == tab.viewport_size["width"]
    assert tab.evaluate(CLIPPED_TEXT) == []
    assert tab.evaluate(OVERLAPPING_LABELS) == []
    described = "[aria-label], [aria-hidden], svg svg, [aria-hidden] svg"
    assert tab.locator(f"svg:not({described})").count() == 0
    words = tab.inner_text("body").lower().split()
    assert not {"nan", "nan%", "ethnicity", "race", "gender"} & set(words)
