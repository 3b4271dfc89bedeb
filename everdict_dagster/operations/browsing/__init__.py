"""Looking into stored evaluations: runs, cases, slices and reports. Nothing here writes to the store."""
