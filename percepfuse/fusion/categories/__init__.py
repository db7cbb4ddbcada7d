"""Attributes of categories: the codes of their labels, and how they are matched and scored."""
