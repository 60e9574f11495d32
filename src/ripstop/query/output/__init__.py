"""The columns that executing a plan gives."""
