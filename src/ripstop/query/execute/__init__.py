"""Runs plans. `run.execute` is the one way in."""
