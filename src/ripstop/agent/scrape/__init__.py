"""Scrapes the targets that expose metrics for Prometheus."""
