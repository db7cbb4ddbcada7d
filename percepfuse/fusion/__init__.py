"""Joining rating studies and filling what they never asked."""
