"""Reading, comparing and removing what is stored."""
