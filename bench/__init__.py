"""Timings, beside peers where there are any. docs/performance.md gives the commands and the figures."""
