"""Making runs and scores."""
