"""The operating system, as the store uses it: files, the data folder's lock, cores and addresses."""
