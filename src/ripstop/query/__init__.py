"""Answers questions about Segments and the tail as one, and says what each answer rests on."""
