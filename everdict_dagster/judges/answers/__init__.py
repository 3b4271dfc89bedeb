"""`answer-match`: what an answer commits to, and whether that is what was expected."""
