"""What researchers compute from a fusion: pooled statistics, bounds, distributions, structure and classification."""
