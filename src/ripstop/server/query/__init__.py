"""The routes that read a store or look after it, and the lanes in which their work runs."""
