"""Loki's query API. LogQL becomes the same filters and aggregates as any other question."""
