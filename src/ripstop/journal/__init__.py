"""Checksummed, append-only files of Batches. docs/journal-format.md gives the format."""
