"""The noise that a finite number of raters leaves in a mean, and what very many raters would have said."""
