"""Hand-written SQL for PostgreSQL, and the fast ways of sending it."""
