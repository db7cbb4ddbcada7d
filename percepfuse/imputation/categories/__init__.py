"""Columns of categories: their labels, their place in a model, and the chance of each category in a gap."""
