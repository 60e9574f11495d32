"""The doors to a store: HTTP and gRPC, and who may come through them."""
