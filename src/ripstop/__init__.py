"""Ripstop: a store for logs, metrics and traces that says what it does and does not know."""

__version__ = "0.1.0"
