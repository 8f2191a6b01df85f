"""Polls: ask again and again until a condition holds, holding no worker in between."""
