"""Visual words: images as sets of quantised regions."""
