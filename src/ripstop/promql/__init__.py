"""PromQL, and the calls of Prometheus's HTTP API that read."""
