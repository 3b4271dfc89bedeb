"""People's judgments, and what is made from them."""
