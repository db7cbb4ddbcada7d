"""Reading and writing tables, features and models."""
