"""Prometheus's formats, remote write and the text of a scrape, and the one writer of their samples as OTLP."""
