"""What the tests ask of every page in a browser."""

# Each of these returns what is wrong, so that a failure names it.
FAULTS = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const box = each => each.getBoundingClientRect();
    const apart = (a, b) =>
        Math.min(a.right - b.left, b.right - a.left) < 2
        || Math.min(a.bottom - b.top, b.bottom - a.top) < 4;
    const within = (a, b) =>
        Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) < 2;
    const page = document.documentElement, faults = [];
    if (page.scrollWidth > page.clientWidth) faults.push("the page scrolls sideways");
    for (const each of all("figcaption, summary, .bars th, .map-key li"))
        if (each.scrollWidth > each.clientWidth + 1) faults.push("spills: " + each.textContent);
    for (const each of all(".bars tbody th"))
        if (box(each).width < 90) faults.push("squeezed: " + each.textContent);
    for (const svg of all("svg.chart, svg.map")) {
        const texts = [...svg.querySelectorAll("text")].map(text => [text.textContent, box(text)]);
        texts.forEach(([words, a], n) => {
            if (!within(a, box(svg))) faults.push("clipped: " + words);
            if (!texts.slice(0, n).every(([, b]) => apart(a, b))) faults.push("overlaps: " + words);
            if (svg.matches(".chart") && a.height < 9 && a.width < 9) faults.push("tiny: " + words);
        });
    }
    for (const each of all(".scroll:has(table)")) {
        each.scrollLeft = 10000;
        const name = each.querySelector("tbody th");
        if (box(name).left < box(each).left - 1) faults.push("scrolls away: " + name.textContent);
    }
    return faults;
}"""

WIDTHS = (1100, 390, 195)
"""A desk, a phone, and a phone at 200% zoom."""


def visit(tab, path, width=1100):
    """Open a page with its folds open."""
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto(path.as_uri())
    tab.evaluate("() => document.querySelectorAll('details').forEach(fold => fold.open = true)")
    return tab


def assert_well_made(tab, path):
    visit(tab, path)
    for width in WIDTHS:
        tab.set_viewport_size({"width": width, "height": 800})
        faults = tab.evaluate(FAULTS)
        assert not faults, f"{path} at {width} px: {faults}"
