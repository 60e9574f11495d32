"""What the tests, the benchmarks and the lab share: servers to run against, and input to send."""
