"""Writing and registering judges."""
