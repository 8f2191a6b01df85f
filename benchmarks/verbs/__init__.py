"""Times each public call and queryset verb, with 10 rows in each table and with a million."""
