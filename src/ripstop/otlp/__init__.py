"""OTLP bytes to columns and back. Nothing here does I/O."""
