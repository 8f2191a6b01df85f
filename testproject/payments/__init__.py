"""Payments as workflows: three units that talk by events, and a payout that uses an action, a poll and an event."""
