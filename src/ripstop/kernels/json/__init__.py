"""Reads and writes JSON text."""
