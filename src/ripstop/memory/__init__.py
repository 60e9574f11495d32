"""The process's one memory budget, and the cache that lives in it."""
