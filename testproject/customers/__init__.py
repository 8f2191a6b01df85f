"""Customers who have connected their shops, whose orders are kept in step and reported on each night."""
