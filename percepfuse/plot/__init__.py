"""Plots. Each returns a matplotlib Figure, and neither uses pyplot nor changes matplotlib's settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Each plot loads its module on first use, so that a fusion's report does not wait for those of images.
_HOMES = {
    "plot_atoms": "atoms",
    "plot_bounds": "relations",
    "plot_classification": "experiments",
    "plot_correlations": "relations",
    "plot_coverage": "studies",
    "plot_distributions": "experiments",
    "plot_feature_maps": "maps",
    "plot_glyphs": "glyphs",
    "plot_imputability": "studies",
    "plot_inversions": "inversions",
    "plot_links": "studies",
    "plot_members": "topics",
    "plot_proposed_boxes": "topics",
    "plot_shifts": "studies",
    "plot_strips": "strips",
    "plot_structure": "experiments",
    "plot_top_images": "topics",
    "plot_word_places": "topics",
    "plot_word_regions": "topics",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .atoms import plot_atoms as plot_atoms
    from .experiments import plot_classification as plot_classification
    from .experiments import plot_distributions as plot_distributions
    from .experiments import plot_structure as plot_structure
    from .glyphs import plot_glyphs as plot_glyphs
    from .inversions import plot_inversions as plot_inversions
    from .maps import plot_feature_maps as plot_feature_maps
    from .relations import plot_bounds as plot_bounds
    from .relations import plot_correlations as plot_correlations
    from .strips import plot_strips as plot_strips
    from .studies import plot_coverage as plot_coverage
    from .studies import plot_imputability as plot_imputability
    from .studies import plot_links as plot_links
    from .studies import plot_shifts as plot_shifts
    from .topics import plot_members as plot_members
    from .topics import plot_proposed_boxes as plot_proposed_boxes
    from .topics import plot_top_images as plot_top_images
    from .topics import plot_word_places as plot_word_places
    from .topics import plot_word_regions as plot_word_regions


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
