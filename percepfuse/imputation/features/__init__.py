"""Item features, condensed into a few columns."""
