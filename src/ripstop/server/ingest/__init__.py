"""The routes by which Batches come in, and the group commit that they share."""
