"""Reports: single HTML pages that work offline."""
