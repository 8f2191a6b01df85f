"""Syncs: a paged API kept in a Django model. Start at `lane.py` for a run's life, and at `pages.py` for one page."""
