"""Putting the studies that rated one attribute on the scale of the first, the reference."""
