"""Turning image features back into pictures."""
