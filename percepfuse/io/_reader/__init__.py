"""The steps from the bytes of a file to named columns of numbers."""
