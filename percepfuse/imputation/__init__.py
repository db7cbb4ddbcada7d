"""Filling the gaps of one table."""
