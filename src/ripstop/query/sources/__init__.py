"""Row groups and blocks of the tail, as one kind of thing that a query reads or skips."""
