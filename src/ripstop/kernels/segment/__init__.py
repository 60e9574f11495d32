"""Builds and reads the parts of a Segment: its filters, tallies and pages."""
