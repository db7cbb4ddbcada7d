"""Between the user's columns and the standardised ones that a model sees."""
