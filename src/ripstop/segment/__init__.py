"""The immutable folder made from a run of Batches. docs/segment-format.md gives the format."""
