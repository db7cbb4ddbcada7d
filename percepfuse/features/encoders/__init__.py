"""Features from pretrained models. Only this package imports PyTorch, and only once an encoder is used."""
