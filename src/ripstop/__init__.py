"""Ripstop stores logs, metrics and traces, and says what it does and does not know."""
