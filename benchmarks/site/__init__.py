"""The Django app of the benchmarks: a site's own tables, and the code that Paceline discovers."""
