"""Pages for people to read: single HTML files with inline SVG, and no scripts."""
