"""Coverage-guided fuzzing of the parsers that Ripstop has of its own."""
