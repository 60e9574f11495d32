"""Shows stored points as Prometheus's series: their names and labels, an index of them, and their samples."""
