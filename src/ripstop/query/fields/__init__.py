"""A field's values in a source, wherever each row keeps them."""
