"""Measurements of speed. Run them from the checkout's root, as `python -m benchmarks.NAME`."""
