"""What all records are made of."""
