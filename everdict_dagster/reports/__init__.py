"""Results as people read them. A page is laid out once, and each medium renders it with users' text kept as text."""
