"""Statistics, the gate and calibration. No I/O."""
