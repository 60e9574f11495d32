"""The Python API: the same methods on a store that a server holds and on one that this process has opened."""
