"""Syncs beside dlt and `bulk_create`. This package is also the Django app that they write to."""
