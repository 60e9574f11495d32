"""Ripstop's own questions. Each builds a plan from a request, executes it, and encodes the result."""
