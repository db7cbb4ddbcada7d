"""Plots and pages."""

from .topics import proposed_boxes, top_images, word_places, word_regions

__all__ = ["proposed_boxes", "top_images", "word_places", "word_regions"]
