"""Builds Segments: from closed journal files, and from Segments that are written again."""
