"""From specs to the things that can run."""
