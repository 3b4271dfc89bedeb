"""Case to run."""
