"""Turns whatever a sender sent into a Batch of OTLP protobuf."""
