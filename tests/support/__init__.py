"""What the tests share. None of it uses the product's decoder or its filters."""
