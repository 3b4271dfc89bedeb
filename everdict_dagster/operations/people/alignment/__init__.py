"""The parts of `calibrate` and `judge align`."""
