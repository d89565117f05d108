"""Timings against other libraries. Run a module with `python -m benchmarks.NAME`."""
