"""Starting a project, and checking its set-up."""
