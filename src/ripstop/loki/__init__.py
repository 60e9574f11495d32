"""Loki's query API. LogQL becomes a plan, like any other question."""
