"""Plots. Each returns a matplotlib Figure, and neither uses pyplot nor changes matplotlib's settings."""

from .atoms import plot_atoms
from .experiments import plot_classification, plot_distributions, plot_structure
from .glyphs import plot_glyphs
from .inversions import plot_inversions
from .maps import plot_feature_maps
from .relations import plot_bounds, plot_correlations
from .strips import plot_strips
from .studies import plot_coverage, plot_imputability, plot_links, plot_shifts
from .topics import plot_members, plot_proposed_boxes, plot_top_images, plot_word_places, plot_word_regions

__all__ = [
    "plot_atoms",
    "plot_bounds",
    "plot_classification",
    "plot_correlations",
    "plot_coverage",
    "plot_distributions",
    "plot_feature_maps",
    "plot_glyphs",
    "plot_imputability",
    "plot_inversions",
    "plot_links",
    "plot_members",
    "plot_proposed_boxes",
    "plot_shifts",
    "plot_strips",
    "plot_structure",
    "plot_top_images",
    "plot_word_places",
    "plot_word_regions",
]
