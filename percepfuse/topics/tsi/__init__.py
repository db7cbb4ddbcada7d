"""pLSA that is invariant to translation and scale."""
