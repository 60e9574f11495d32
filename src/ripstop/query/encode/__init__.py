"""Writes columns in the forms that callers take. Nothing reads these forms again but a client."""
