"""Labelled series at the same times, and the operations on them that LogQL and PromQL share."""
