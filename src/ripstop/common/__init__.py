"""Small things that every layer shares: units, levels and settings files."""
