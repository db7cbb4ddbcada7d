"""Joining rating studies into one table."""
