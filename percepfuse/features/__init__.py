"""Features of images and of texts."""
