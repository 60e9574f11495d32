"""Finds the series that a selector asks for, and joins their samples across blocks."""
