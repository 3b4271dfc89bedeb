"""Run to scores."""
