"""One multivariate normal distribution, fitted to a table with gaps."""
