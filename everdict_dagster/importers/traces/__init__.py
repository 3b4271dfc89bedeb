"""Trace files to runs: one reader a format, over one mapping from spans to events."""
