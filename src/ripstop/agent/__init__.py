"""The node's side: follows files, samples the host, spools it all, and delivers each Batch once."""
