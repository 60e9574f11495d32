"""Searches, ranks, aggregates and encodes the rows of a query."""
