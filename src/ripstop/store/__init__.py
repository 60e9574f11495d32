"""Opens a data folder and ties the journal, the sealer and queries together."""
