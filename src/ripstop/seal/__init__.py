"""Turns a closed journal file into a Segment."""
