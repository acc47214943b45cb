"""Reports: self-contained HTML pages from Jinja templates, with inline SVG and no scripts."""
