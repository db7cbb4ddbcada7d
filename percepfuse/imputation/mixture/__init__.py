"""A bagged ensemble of Gaussian mixtures."""
