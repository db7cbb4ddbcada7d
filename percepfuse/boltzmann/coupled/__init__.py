"""The default machine, whose columns are coupled to each other as well as to the hidden units."""
