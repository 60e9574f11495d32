"""Runs: the points of one series, kept as their first point and what changes after it."""
