"""Says which Segments exist, as versions that readers pin."""
