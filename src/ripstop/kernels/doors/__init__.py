"""Turns requests in other formats into OTLP's protobuf."""
