"""Runs tasks. They are executions of no instance, in lanes of their own; start at lane.py."""
