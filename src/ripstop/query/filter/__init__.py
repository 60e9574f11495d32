"""The filter language, and the predicates into which every language's conditions are compiled."""
