"""Plots and pages."""

from .topics import plot_proposed_boxes, plot_top_images, plot_word_places, plot_word_regions

__all__ = ["plot_proposed_boxes", "plot_top_images", "plot_word_places", "plot_word_regions"]
