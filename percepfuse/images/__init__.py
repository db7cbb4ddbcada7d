"""From files and arrays to the pixels that features and inverters work on."""
