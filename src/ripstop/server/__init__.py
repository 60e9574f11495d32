"""A store's network side: its listeners, who may use them, and the routes for ingest, queries and monitoring."""
