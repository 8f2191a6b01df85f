"""Paceline beside its peers. See README.md."""
