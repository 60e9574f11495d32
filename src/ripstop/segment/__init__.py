"""The immutable folder made from one journal file. docs/segment-format.md gives the format."""
