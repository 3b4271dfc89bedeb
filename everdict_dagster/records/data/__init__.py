"""Cases, runs, scores and judgments."""
