"""Typed records and specs, canonical JSON and versions. No I/O."""
