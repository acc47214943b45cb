"""Self-contained HTML pages for customers, operators and scientists."""
