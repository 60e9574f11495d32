"""Turns files of log lines into Batches."""
