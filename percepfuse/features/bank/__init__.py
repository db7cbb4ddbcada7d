"""The object bank: an image as the responses of many detectors."""
