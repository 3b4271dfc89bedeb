"""Users' files to records."""
