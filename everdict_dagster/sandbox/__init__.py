"""Where users' code runs: Docker containers, or local processes if the operator says so."""
