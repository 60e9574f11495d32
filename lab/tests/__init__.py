"""A short slice of each of the lab's long runs, which `make test` includes."""
