"""The site's pages that are not files in `docs/`."""
