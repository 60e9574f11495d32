"""Turns a closed journal file into a Segment, in memory that does not grow with the file."""
