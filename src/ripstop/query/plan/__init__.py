"""What a question asks, as a tree of frozen nodes that says nothing of how to find it."""
