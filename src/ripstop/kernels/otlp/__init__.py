"""Checks OTLP requests, spreads their records over columns, and puts them back together."""
