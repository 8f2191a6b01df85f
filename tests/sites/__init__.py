"""Paceline in other people's sites: their settings, drivers, networks and deploys."""
