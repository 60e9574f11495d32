"""Turns the lines of a log into OTLP records, with the time, level and fields found in each."""
