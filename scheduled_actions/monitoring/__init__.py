"""Health and metrics, read from the database alone, so that any process can answer for all the clusters."""
