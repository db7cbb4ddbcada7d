"""Histograms of oriented gradients (HOG)."""
