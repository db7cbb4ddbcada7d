"""The inverters that are convolutional networks."""
