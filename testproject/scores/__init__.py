"""Live football scores, pulled from a metered provider."""
