"""Turns files and a host's own state into Batches, for the agent and `import` alike."""
