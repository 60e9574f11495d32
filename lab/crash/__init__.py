"""Crashes the real store, on a disk that keeps only what it must."""
